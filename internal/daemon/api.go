package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"sync/atomic"

	"lifeboat/internal/api"
	"lifeboat/internal/config"
	"lifeboat/internal/openstack"
	"lifeboat/internal/web"
)

// apiSettings is the part of the TCP listener that a reload replaces.
type apiSettings struct {
	keystone    *openstack.Client // nil without the compute role
	certificate *tls.Certificate  // nil without TLS
	tokens      api.Tokens
	allowOwners bool
}

func readAPISettings(c config.Config, login *openstack.Login) (*apiSettings, error) {
	var s apiSettings
	var problems [3]config.Problems
	s.certificate, problems[0] = c.API.Certificate()
	s.tokens, problems[1] = c.API.Tokens()
	if c.Compute != nil {
		s.keystone, problems[2] = connect(c.Compute, login)
		s.allowOwners = c.Compute.ServerGroups.AllowOwners
	}
	return &s, slices.Concat(problems[:]...).Err()
}

// openAPI starts the TCP listener, if there is one.
func (d *Daemon) openAPI(o Options) (reloader, error) {
	started := o.Config.API
	var current atomic.Pointer[apiSettings]
	reload := func(_ context.Context, c config.Config) (pending, error) {
		restart := changedKeys(map[string]bool{
			"api.listen":    c.API.Listen != started.Listen,
			"api.cert_file": started.Listen != "" && (c.API.CertFile == "") != (started.CertFile == ""),
		})
		if started.Listen == "" {
			return certain(restart, func() {}), nil
		}
		next, err := readAPISettings(c, o.Login)
		if next.certificate == nil {
			next.certificate = current.Load().certificate
		}
		return certain(restart, func() { current.Store(next) }), err
	}
	if started.Listen == "" {
		return reload, nil
	}
	first, err := readAPISettings(o.Config, o.Login)
	if err != nil {
		return nil, err
	}
	current.Store(first)
	var certificate func() *tls.Certificate
	if started.CertFile != "" {
		certificate = func() *tls.Certificate { return current.Load().certificate }
	}
	l, err := api.ListenTCP(started.Listen, certificate)
	if err != nil {
		return nil, fmt.Errorf(`cannot serve the API: %w; set api.listen to a free address, or to "" for none`, err)
	}
	d.apiAddr = l.Addr()
	d.serve(api.NewTCPServer(d.front(current.Load).Handler()), l)
	d.log.Info("serving the API", "address", l.Addr().String(), "tls", certificate != nil)
	return reload, nil
}

func (d *Daemon) front(current func() *apiSettings) api.Front {
	gate := api.NewGate(func(ctx context.Context, token string) (openstack.Caller, error) {
		if keystone := current().keystone; keystone != nil {
			return keystone.Validate(ctx, token)
		}
		return openstack.Caller{}, openstack.ErrBadToken
	}, d.log)
	f := api.Front{Roles: d.routes, Gate: gate, Tokens: func() api.Tokens { return current().tokens }, Page: web.Handler(), Monitor: d.monitor}
	if d.compute != nil {
		f.Groups = &api.NovaGroups{Gate: gate, Groups: api.NewLocalClient(d.compute), Audit: d.routes.Audit, Log: d.log,
			AllowOwners: func() bool { return current().allowOwners }}
	}
	return f
}

// APIAddress returns the address that the API and the page are served on, or "".
func (d *Daemon) APIAddress() string {
	if d.apiAddr == nil {
		return ""
	}
	return d.apiAddr.String()
}
