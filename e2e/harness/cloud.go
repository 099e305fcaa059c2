//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
)

// Cloud is an admin's view of the lab. It shares no code with Lifeboat's adapter.
type Cloud struct {
	Keystone *gophercloud.ServiceClient
	Glance   *gophercloud.ServiceClient
	nova     *gophercloud.ServiceClient
}

// connect logs in to the project that the lab boots servers in.
func connect(ctx context.Context, authURL, password string) (*Cloud, error) {
	provider, err := openstack.NewClient(authURL)
	if err != nil {
		return nil, err
	}
	provider.HTTPClient.Timeout = 2 * time.Minute
	err = openstack.Authenticate(ctx, provider, gophercloud.AuthOptions{
		Username: "admin", Password: password, DomainID: "default", TenantName: "demo", AllowReauth: true,
	})
	if err != nil {
		return nil, err
	}
	nova, err := openstack.NewComputeV2(provider, gophercloud.EndpointOpts{})
	if err != nil {
		return nil, err
	}
	nova.Microversion = "2.87"
	glance, err := openstack.NewImageV2(provider, gophercloud.EndpointOpts{})
	return &Cloud{Keystone: &gophercloud.ServiceClient{ProviderClient: provider, Endpoint: authURL + "/"}, Glance: glance, nova: nova}, err
}

// JSON is the body of a request.
type JSON = map[string]any

// Nova sends one request. Body and reply may be nil.
func (c *Cloud) Nova(ctx context.Context, method, path string, body JSON, reply any) error {
	options := &gophercloud.RequestOpts{JSONResponse: reply, OkCodes: []int{200, 201, 202, 204}}
	if body != nil {
		options.JSONBody = body
	}
	resp, err := c.nova.Request(ctx, method, c.nova.ServiceURL(path), options)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// Act posts a server action, such as "evacuate" or "lock".
func (c *Cloud) Act(ctx context.Context, id, action string, args JSON) error {
	return c.Nova(ctx, http.MethodPost, "servers/"+id+"/action", JSON{action: args}, nil)
}

// Server is what Nova says of a server.
type Server struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Task   string `json:"OS-EXT-STS:task_state"`
	Host   string `json:"OS-EXT-SRV-ATTR:host"`
	Locked bool   `json:"locked"`
}

// Servers returns every server by ID.
func (c *Cloud) Servers(ctx context.Context) (map[string]Server, error) {
	var reply struct{ Servers []Server }
	err := c.Nova(ctx, http.MethodGet, "servers/detail?all_tenants=1", nil, &reply)
	servers := map[string]Server{}
	for _, s := range reply.Servers {
		servers[s.ID] = s
	}
	return servers, err
}

// Service is what Nova says of a nova-compute.
type Service struct {
	ID         string `json:"id"`
	Host       string `json:"host"`
	State      string `json:"state"`
	Status     string `json:"status"`
	ForcedDown bool   `json:"forced_down"`
}

// InService reports that the scheduler may use the host.
func (s Service) InService() bool { return s.State == "up" && s.Status == "enabled" && !s.ForcedDown }

// Services returns every nova-compute by host.
func (c *Cloud) Services(ctx context.Context) (map[string]Service, error) {
	var reply struct{ Services []Service }
	err := c.Nova(ctx, http.MethodGet, "os-services?binary=nova-compute", nil, &reply)
	services := map[string]Service{}
	for _, s := range reply.Services {
		services[s.Host] = s
	}
	return services, err
}

// UpdateService changes a service's flags.
func (c *Cloud) UpdateService(ctx context.Context, s Service, change JSON) error {
	return c.Nova(ctx, http.MethodPut, "os-services/"+s.ID, change, nil)
}

// deleteServers returns nil once none is left.
func (c *Cloud) deleteServers(ctx context.Context) error {
	servers, err := c.Servers(ctx)
	for id, s := range servers {
		err = errors.Join(err, fmt.Errorf("server %s is not deleted", id))
		if s.Task != "deleting" {
			err = errors.Join(err, c.Nova(ctx, http.MethodDelete, "servers/"+id, nil, nil))
		}
	}
	return err
}

// EnableHosts takes a step towards putting hosts in service, and returns nil once they are.
func (c *Cloud) EnableHosts(ctx context.Context, hosts ...string) error {
	services, err := c.Services(ctx)
	for _, host := range hosts {
		s := services[host]
		if !s.InService() {
			err = errors.Join(err, fmt.Errorf("not in service: %+v", s))
		}
		// In two steps: only for a host that is up does Nova tell Placement of the change.
		if s.ForcedDown {
			err = errors.Join(err, c.UpdateService(ctx, s, JSON{"forced_down": false}))
		} else if s.State == "up" && s.Status != "enabled" {
			err = errors.Join(err, c.UpdateService(ctx, s, JSON{"status": "enabled"}))
		}
	}
	return err
}
