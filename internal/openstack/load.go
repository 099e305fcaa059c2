package openstack

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// LoadLogin finds a login as the openstack client does, without using the
// network. It takes the named cloud, else OS_CLOUD, else the OS_* variables
// alone, else the only cloud in clouds.yaml.
func LoadLogin(cloud string, getenv func(string) string) (Login, error) {
	return FindFiles(getenv).Login(cloud, getenv)
}

// Login is LoadLogin on these files.
func (f Files) Login(cloud string, getenv func(string) string) (Login, error) {
	s := &settings{
		source: "the environment", top: map[string]item{}, auth: map[string]item{},
		env: fromVariables(getenv, func(string) bool { return true }),
	}
	cloud = cmp.Or(cloud, s.env("cloud").text)
	if cloud != "" || s.env("auth_url").text == "" {
		s.env = fromVariables(getenv, overridesFile)
		if err := f.merge(s, cloud); err != nil {
			return Login{}, err
		}
	}

	region := s.region()
	l := Login{source: s.source, authURL: s.authURL(region), routes: s.routes(region), tls: s.tls(getenv("HOME"))}
	l.identity, l.secret = s.identity()
	if s.err() != nil && len(f.searched) > 1 {
		s.problem("%s", strings.Join(f.searched, "; "))
	}
	if err := s.err(); err != nil {
		return Login{}, err
	}
	return l, nil
}

// merge reads one cloud into s.
func (f Files) merge(s *settings, name string) error {
	clouds, err := readClouds(f.Clouds, "clouds")
	secure, secureErr := readClouds(f.Secure, "clouds")
	if err := errors.Join(err, secureErr); err != nil {
		return err
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(clouds)), maps.Keys(secure))
	slices.Sort(names)
	names = slices.Compact(names)
	path := cmp.Or(f.Clouds, f.Secure)
	switch {
	case path == "" && len(f.searched) > 1:
		return fmt.Errorf("found no clouds.yaml that this user may read (%s); let its group read the file, with chgrp and chmod", strings.Join(f.searched, "; "))
	case path == "":
		return fmt.Errorf("found no clouds.yaml (%s); put it in one of those places or name it in OS_CLIENT_CONFIG_FILE, "+
			"or name no cloud and set OS_AUTH_URL and the other OS_* variables", strings.Join(f.searched, "; "))
	case len(names) == 0:
		return fmt.Errorf("%s has no clouds; list them under a top-level \"clouds:\"", path)
	case name == "" && len(names) > 1:
		return fmt.Errorf("%s has the clouds %q; name one in compute.cloud or OS_CLOUD", path, names)
	case name == "":
		name = names[0]
	case !slices.Contains(names, name):
		return fmt.Errorf("%s has no cloud %q, only %q; correct compute.cloud or OS_CLOUD", path, name, names)
	}

	s.source = fmt.Sprintf("cloud %q in %s", name, path)
	if _, ok := clouds[name]; !ok && f.Clouds != "" {
		s.source = fmt.Sprintf("cloud %q, which is in %s but not in %s,", name, f.Secure, f.Clouds)
	}
	s.overlay(clouds[name])
	s.overlay(secure[name])
	if profile := s.scalar("profile", s.top["profile"]).text; profile != "" {
		profiles, err := readClouds(f.Public, "public_clouds")
		if err != nil {
			return err
		}
		for _, layer := range []item{profiles[profile], clouds[name], secure[name]} {
			s.overlay(layer)
		}
	}
	return s.err()
}

func (s *settings) authURL(region string) string {
	v := s.get("auth_url")
	v.text = strings.ReplaceAll(v.text, "{region_name}", region)
	if v.text == "" {
		s.missing("auth_url")
	} else if err := checkURL(v.text); err != nil {
		s.problem("%s: auth_url %w", v.origin, err)
	} else if strings.HasSuffix(strings.TrimRight(v.text, "/"), "/v2.0") {
		s.problem("%s: auth_url names Keystone's v2.0 API, which is gone; end it in /v3", v.origin)
	}
	return v.text
}

// identity returns who logs in, and the secret that proves it.
func (s *settings) identity() (tokens.AuthOptions, *string) {
	var o tokens.AuthOptions
	credentialID, credentialName := s.get("application_credential_id").text, s.get("application_credential_name").text
	kind := s.get("auth_type", "auth_plugin")
	if kind.text == "" && s.get("password").text == "" && cmp.Or(credentialID, credentialName) != "" {
		kind.text = "v3applicationcredential"
	}

	var secretKey string
	switch strings.ToLower(kind.text) {
	case "", "password", "v3password":
		secretKey = "password"
		s.user(&o)
		o.Scope = s.tokenScope()
	case "v3applicationcredential":
		secretKey = "application_credential_secret"
		switch {
		case credentialID != "":
			o.ApplicationCredentialID = credentialID
		case credentialName != "":
			o.ApplicationCredentialName = credentialName
			s.user(&o)
		default:
			s.missing("application_credential_id")
		}
	default:
		s.problem("%s: auth_type %q is not supported, since Lifeboat must renew its token unattended; "+
			"use password or v3applicationcredential", kind.origin, kind.text)
		return o, nil
	}
	secret := s.get(secretKey).text
	if secret == "" {
		s.missing(secretKey)
	}
	return o, &secret
}

func (s *settings) user(o *tokens.AuthOptions) {
	if o.UserID = s.get("user_id").text; o.UserID != "" {
		return
	}
	if o.Username = s.get("username", "user_name").text; o.Username == "" {
		s.missing("username")
	}
	o.DomainID, o.DomainName = s.domain("user_")
}

// domain returns the ID or the name of the user's or the project's domain.
func (s *settings) domain(prefix string) (id, name string) {
	for _, p := range []string{prefix, "", "default_"} {
		if id := s.scope(p + "domain_id"); id != "" {
			return id, ""
		}
		if name := s.scope(p + "domain_name"); name != "" {
			return "", name
		}
	}
	return cmp.Or(s.get("default_domain").text, defaultDomain), ""
}

func (s *settings) tokenScope() tokens.Scope {
	var scope tokens.Scope
	projectID, projectName := s.scope("project_id", "tenant_id"), s.scope("project_name", "tenant_name")
	system := s.get("system_scope")
	switch {
	case system.text != "" && cmp.Or(projectID, projectName) != "":
		s.problem("%s: system_scope and a project are both set; remove one", system.origin)
	case system.text != "":
		scope.System = true
	case projectID != "":
		scope.ProjectID = projectID
	case projectName != "":
		scope.ProjectName = projectName
		scope.DomainID, scope.DomainName = s.domain("project_")
	default:
		// With no scope at all, Keystone uses the user's default project.
		scope.TrustID = s.get("trust_id").text
	}
	return scope
}

func (s *settings) routes(region string) map[service]route {
	routes := map[service]route{}
	for _, service := range called {
		p := service.kind + "_"
		v := s.get(p+"endpoint_type", p+"interface", "endpoint_type", "interface")
		iface := cmp.Or(strings.TrimSuffix(strings.ToLower(v.text), "url"), defaultInterface)
		if !slices.Contains([]string{"public", "internal", "admin"}, iface) {
			s.problem("%s: interface %q is unknown; use public, internal or admin", v.origin, v.text)
		}
		override := s.get(p+"endpoint_override", p+"endpoint")
		if err := checkURL(override.text); override.text != "" && err != nil {
			s.problem("%s: %sendpoint_override %w", override.origin, p, err)
		}
		routes[service] = route{region: cmp.Or(s.get(p+"region_name").text, region), iface: iface, override: override.text}
	}
	return routes
}

func (s *settings) tls(home string) *tls.Config {
	read := func(key string, v value) []byte {
		if rest, ok := strings.CutPrefix(v.text, "~/"); ok {
			v.text = home + "/" + rest
		}
		data, err := readFile(v.text)
		if err != nil {
			s.problem("%s: %s: %w", v.origin, key, err)
		}
		return data
	}
	insecure, verify := s.flag("insecure", false), s.flag("verify", true)
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: insecure || !verify}
	if ca := s.get("cacert"); ca.text != "" && !config.InsecureSkipVerify {
		config.RootCAs = x509.NewCertPool()
		if pem := read("cacert", ca); pem != nil && !config.RootCAs.AppendCertsFromPEM(pem) {
			s.problem("%s: cacert %s holds no certificate; it must be in PEM form", ca.origin, ca.text)
		}
	}
	if cert := s.get("cert"); cert.text != "" {
		certPEM := read("cert", cert)
		keyPEM := certPEM // one file may hold both
		if key := s.get("key"); key.text != "" {
			keyPEM = read("key", key)
		}
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		if err != nil && certPEM != nil && keyPEM != nil {
			s.problem("%s: cert and key are not a pair: %w; both must be PEM, and the key unencrypted", cert.origin, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}
