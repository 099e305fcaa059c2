package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync/atomic"

	"lifeboat/internal/api"
	"lifeboat/internal/config"
	"lifeboat/internal/openstack"
)

// apiSettings is the part of the TCP listener that a reload replaces.
type apiSettings struct {
	keystone    *openstack.Client
	certificate *tls.Certificate // nil without TLS
	allowOwners bool
}

func readAPISettings(c config.Config, login *openstack.Login) (*apiSettings, error) {
	certificate, problems := c.API.Certificate()
	keystone, loginProblems := connect(c.Compute, login)
	return &apiSettings{keystone, certificate, c.Compute.ServerGroups.AllowOwners}, append(problems, loginProblems...).Err()
}

// openAPI starts the TCP listener, if there is one.
func (d *Daemon) openAPI(o Options) (reloader, error) {
	started := o.Config.API
	var current atomic.Pointer[apiSettings]
	reload := func(_ context.Context, c config.Config) ([]string, error) {
		restart := changedKeys(map[string]bool{
			"api.listen":    c.API.Listen != started.Listen,
			"api.cert_file": started.Listen != "" && (c.API.CertFile == "") != (started.CertFile == ""),
		})
		if started.Listen == "" {
			return restart, nil
		}
		next, err := readAPISettings(c, o.Login)
		if err != nil {
			return nil, err
		}
		if next.certificate == nil && len(restart) > 0 {
			next.certificate = current.Load().certificate
		}
		current.Store(next)
		return restart, nil
	}
	if started.Listen == "" {
		return reload, nil
	}
	if _, err := reload(context.Background(), o.Config); err != nil {
		return nil, err
	}
	var certificate func() *tls.Certificate
	if started.CertFile != "" {
		certificate = func() *tls.Certificate { return current.Load().certificate }
	}
	l, err := api.ListenTCP(started.Listen, certificate)
	if err != nil {
		return nil, fmt.Errorf(`cannot serve the API: %w; set api.listen to a free address, or to "" for none`, err)
	}
	validate := func(ctx context.Context, token string) (openstack.Caller, error) {
		return current.Load().keystone.Validate(ctx, token)
	}
	d.serve(api.NewTCPServer(api.NovaGroups{
		Gate:        api.NewGate(validate, d.log),
		Groups:      api.NewLocalClient(d.Handler()),
		AllowOwners: func() bool { return current.Load().allowOwners },
		Log:         d.log,
	}), l)
	d.log.Info("serving the API", "address", l.Addr().String(), "tls", certificate != nil)
	return reload, nil
}
