package openstack

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// Login is everything needed to reach a cloud. No format prints its secrets.
type Login struct {
	source  string // where it came from, for messages
	authURL string
	// identity has no secret in it, and names each thing by ID or by name, never both.
	identity tokens.AuthOptions
	// secret is a pointer, so that printing a struct that holds a Login shows only an address.
	secret *string
	routes map[service]route
	tls    *tls.Config // nil for the system's defaults
}

const (
	defaultDomain    = "default"
	defaultInterface = "public"
)

// called lists the services that a Client finds through the catalog.
var called = append([]service{nova, placement, glance, neutron}, cinders...)

// PasswordLogin is a user and project in the default domain, with the public endpoints of any region.
func PasswordLogin(authURL, username, password, project string) Login {
	l := Login{
		authURL: authURL,
		identity: tokens.AuthOptions{
			Username: username, DomainID: defaultDomain,
			Scope: tokens.Scope{ProjectName: project, DomainID: defaultDomain},
		},
		secret: &password,
		routes: map[service]route{},
	}
	for _, s := range called {
		l.routes[s] = route{iface: defaultInterface}
	}
	return l
}

// String says who logs in, and where that is configured.
func (l Login) String() string {
	who := fmt.Sprintf("user %q", cmp.Or(l.identity.UserID, l.identity.Username))
	if credential := l.credential(); credential != "" {
		who = fmt.Sprintf("application credential %q", credential)
	}
	if project := cmp.Or(l.identity.Scope.ProjectID, l.identity.Scope.ProjectName); project != "" {
		who += fmt.Sprintf(" on project %q", project)
	}
	if l.source != "" {
		who += " (" + l.source + ")"
	}
	return who
}

// Format makes every verb print String.
func (l Login) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, l.String()) }

func (l Login) credential() string {
	return cmp.Or(l.identity.ApplicationCredentialID, l.identity.ApplicationCredentialName)
}

func (l Login) reveal() string {
	if l.secret == nil {
		return ""
	}
	return *l.secret
}

func (l Login) authOptions() *tokens.AuthOptions {
	options := l.identity
	if l.credential() != "" {
		options.ApplicationCredentialSecret = l.reveal()
	} else {
		options.Password = l.reveal()
	}
	return &options
}
