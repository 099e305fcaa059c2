package instanceha

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"lifeboat/internal/compute/detect"
	"lifeboat/internal/config"
	"lifeboat/internal/kube"
	"lifeboat/internal/reason"
)

// defaultSecretsDir is where an imported file looks for secrets that were not written.
const defaultSecretsDir = "/etc/lifeboat/secrets"

// Imported is InstanceHA's settings as a lifeboat.yaml. It holds no secret.
type Imported struct {
	Config string `json:"config"`
	// Warnings need attention. Differences are what the same settings do otherwise here.
	Warnings    []reason.Reason `json:"warnings"`
	Differences []reason.Reason `json:"differences"`
	// SecretFiles are those that Config names for passwords and tokens.
	SecretFiles []string `json:"secret_files"`
}

// Import translates the settings. Unless secretsDir is empty, it writes the BMCs' passwords there.
func Import(src Source, secretsDir string) (Imported, error) {
	apiServer := clusterAddress
	if _, inPod := kube.InCluster(src.Getenv); inPod {
		apiServer = ""
	}
	s, err := translate(src, apiServer)
	if err != nil {
		return Imported{}, err
	}
	var login reason.Reason
	if absent(src.Clouds) {
		s.warn(reason.New("no-clouds", "there is no %s, so the login was not checked and no region is named", src.Clouds).Fix("name the file with --clouds"))
	} else if l, err := s.login(src); err != nil {
		return Imported{}, err
	} else {
		login = reason.New("login", "InstanceHA logs in as %s. `lifeboat run` looks for clouds.yaml where the openstack client does, and lets OS_* variables override it", l).
			Fix("set OS_CLIENT_CONFIG_FILE=%s and OS_CLIENT_SECURE_FILE=%s, or copy both files to /etc/openstack", absolute(src.Clouds), absolute(src.Secure))
	}

	// The default store and socket are those of whoever runs the file, and this user may have none.
	if err := validate(keptIn("/", s.Config)); err != nil {
		return Imported{}, err
	}
	s.warnOfClusterAddress()
	dir := defaultSecretsDir
	if secretsDir != "" {
		dir = absolute(secretsDir)
	}
	secrets := s.moveSecrets(dir)
	if secretsDir != "" {
		if err := writeSecrets(dir, secrets); err != nil {
			return Imported{}, fmt.Errorf("cannot write the secrets: %w; name an empty folder that this user can write", err)
		}
	} else if len(secrets) > 0 {
		s.warn(reason.New("secrets-not-written", "passwords and tokens are not printed, and this file does not load until those under %s exist", dir).
			Fix("import again with --secrets-dir %s", dir))
	}
	return Imported{
		Config:      string(config.Marshal(s.Config)),
		Warnings:    append([]reason.Reason{}, s.Warnings...),
		Differences: slices.DeleteFunc(append(s.differences(src), login), reason.Reason.IsZero),
		SecretFiles: append([]string{}, slices.Sorted(maps.Keys(secrets))...),
	}, nil
}

// moveSecrets puts the name of a file in place of each secret, and returns what the files must hold.
func (s *translation) moveSecrets(dir string) map[string]string {
	files := map[string]string{}
	for host, levels := range s.Config.Fencing {
		move := func(secret *config.Secret, file *string, suffix string) {
			if *secret != "" {
				*file = filepath.Join(dir, host+suffix)
				files[*file], *secret = string(*secret)+"\n", ""
			}
		}
		d := &levels[0][0]
		move(&d.Password, &d.PasswordFile, ".password")
		move(&d.Token, &d.TokenFile, ".token")
	}
	return files
}

// writeSecrets writes none if one is in the way.
func writeSecrets(dir string, secrets map[string]string) error {
	paths := slices.Sorted(maps.Keys(secrets))
	for _, path := range paths {
		if err := clash(path, secrets[path]); err != nil {
			return err
		}
	}
	err := os.MkdirAll(dir, 0o700)
	for i := 0; err == nil && i < len(paths); i++ {
		err = writeNew(paths[i], secrets[paths[i]])
	}
	return err
}

func (s *translation) differences(src Source) []reason.Reason {
	k := &s.keys
	when := func(applies bool, r reason.Reason) reason.Reason {
		if !applies {
			return reason.Reason{}
		}
		return r
	}
	return []reason.Reason{
		reason.New("power-loss", "a silent host whose BMC reads off is recovered at once, without waiting for DELTA or POLL"),
		when(k.spareReachable, reason.New("reachable", "a host that still answers probes is not fenced, even if nova-compute is silent").
			Fix("to fence it, set compute.detect.fence_reachable_after")),
		when(k.delta < detect.OneNetworkFloor, reason.New("delta", "DELTA is raised to %s, the least for hosts probed on one network", detect.OneNetworkFloor).
			Fix("to go lower, list a second network under compute.probe.addresses")),
		reason.New("tracked", "every move is followed to its end whatever SMART_EVACUATION says, the host stays off until then, and servers are not locked"),
		reason.New("room", "a server with no room waits for it, and one that could not move is restarted when its host returns"),
		reason.New("disabled-hosts", "a host that an admin disabled is recovered if it loses power, and one that an admin forced down is not taken as fenced"),
		when(k.taggedImages, reason.New("image-properties", "an image with the property %s=true counts as tagged, so one such image ends the rule that every server passes while nothing is tagged", k.tag)),
		when(k.taggedAggregates, reason.New("aggregates", "as before, only hosts in an aggregate with %s=true are protected; the tag must now be a whole word of the key", k.tag)),
		when(!k.leaveDisabled, reason.New("rejoin", "a host fenced three times in a day stays disabled until you enable it")),
		when(k.kdump, reason.New("kdump", "a kdump packet is believed only from a host that the other witnesses saw fall silent")),
		when(src.Getenv("AC_ENABLED") == "True", reason.New("credential", "`lifeboat run` does not read %s", src.Credential).
			Fix("put auth_type: v3applicationcredential, with the ID and the secret, in clouds.yaml and secure.yaml")),
		when(k.caBundle != "", reason.New("ca-bundle", "`lifeboat run` uses SSL_CA_BUNDLE for BMCs only").Fix("for OpenStack, set cacert in clouds.yaml")),
		reason.New("monitoring", "`lifeboat run` serves /healthz, /readyz and lifeboat_* metrics on %s; port 8080, instanceha_* metrics and Kubernetes events and checks "+
			"come only with `lifeboat as instanceha`", s.Config.Metrics),
	}
}
