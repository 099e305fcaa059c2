package cli

import (
	"cmp"
	"crypto/x509"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/internal/api"
	"lifeboat/internal/userfile"
)

const (
	tokenVariable = "LIFEBOAT_TOKEN"
	maxTokenFile  = 1 << 20
)

// remoteFlags send a command to a daemon's TCP listener. No flag takes the token itself, since other users can see arguments.
type remoteFlags struct {
	url, tokenFile, caFile string
	plainHTTP              bool
}

// localCommands never ask a daemon, so with --api they would act on another machine than the one meant.
var localCommands = []string{"run", "demo", "as", "import", "init", "records import"}

func (f *remoteFlags) addTo(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&f.url, "api", "", "ask the daemon at this `URL`, in place of the local socket")
	flags.StringVar(&f.tokenFile, "api-token-file", "", "`FILE` with the token for --api (default $"+tokenVariable+")")
	flags.StringVar(&f.caFile, "api-ca-file", "", "`FILE` with the authority of the daemon's certificate (default the system's)")
	flags.BoolVar(&f.plainHTTP, "api-plain-http", false, "let --api send the token in clear")
}

// client returns nil without --api.
func (f remoteFlags) client(cmd *cobra.Command) (*api.Client, error) {
	if !cmd.Flags().Changed("api") {
		if f != (remoteFlags{}) {
			return nil, usagef("--api-token-file, --api-ca-file and --api-plain-http need --api URL")
		}
		return nil, nil
	}
	path := strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ") + " "
	if slices.ContainsFunc(localCommands, func(name string) bool { return strings.HasPrefix(path, name+" ") }) {
		return nil, usagef("`%s` works on this machine and asks no daemon; leave --api out", cmd.CommandPath())
	}
	// For these -c names the settings to try, and the answer would be of the daemon's own.
	if cmd.Flags().Changed("config") && (path == "check " || path == "rehearse ") {
		return nil, usagef("with --api, `%s` uses that daemon's settings and not the file's; leave out -c or --api", cmd.CommandPath())
	}
	token, err := f.token()
	if err != nil {
		return nil, err
	}
	remote := api.Remote{URL: f.url, Token: token, PlainHTTP: f.plainHTTP}
	if f.caFile != "" {
		pem, err := userfile.Read(f.caFile, maxTokenFile)
		if remote.Roots = x509.NewCertPool(); err != nil {
			return nil, usagef("cannot read --api-ca-file: %v", err)
		} else if !remote.Roots.AppendCertsFromPEM(pem) {
			return nil, usagef("%s holds no PEM certificate; give --api-ca-file the CA's certificate in PEM form", f.caFile)
		}
	}
	c, err := api.NewRemoteClient(remote)
	if err != nil {
		return nil, usagef("--api %v", err)
	}
	return c, nil
}

func (f remoteFlags) token() (token string, err error) {
	if f.tokenFile == "" {
		token = os.Getenv(tokenVariable)
	} else if data, err := userfile.Read(f.tokenFile, maxTokenFile); err == nil {
		token = string(data)
	} else {
		// The name is left out, in case it is the token itself.
		return "", usagef("cannot read --api-token-file: %s; name a file that holds the token", strings.ReplaceAll(err.Error(), f.tokenFile, "it"))
	}
	switch token = strings.TrimSpace(token); {
	case token == "":
		return "", usagef("--api needs a token; put it in $%s, or in a file named by --api-token-file", tokenVariable)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", usagef("%s holds more than a token; keep the token alone, as UTF-8", cmp.Or(f.tokenFile, "$"+tokenVariable))
	}
	return token, nil
}
