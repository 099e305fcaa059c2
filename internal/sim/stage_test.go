package sim_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/sim"
)

// stage is hosts a, b and c with server web on a, and a hand-driven controller.
type stage struct {
	*testing.T
	*sim.World
	client *http.Client
	token  string
}

func play(t *testing.T, opt sim.Options, story func(*stage)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := sim.New(opt)
		defer w.Close()
		s := &stage{T: t, World: w, client: &http.Client{Transport: w.Transport()}}
		s.must(w.AddHost(sim.HostSpec{Name: "a", Pool: "ceph", PDU: true}))
		s.must(w.AddHost(sim.HostSpec{Name: "b", Pool: "ceph"}))
		s.must(w.AddHost(sim.HostSpec{Name: "c"}))
		s.add(sim.ServerSpec{Name: "web", Host: "a"})
		s.logIn()
		story(s)
	})
}

func (s *stage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stage) equal(what string, got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (s *stage) add(spec sim.ServerSpec) {
	s.Helper()
	s.must(s.AddServer(spec))
}

func (s *stage) server(name string) sim.Server {
	view, _ := s.Server(name)
	return view
}

func (s *stage) host(name string) sim.Host {
	view, _ := s.Host(name)
	return view
}

type answer struct {
	status int
	header http.Header
	body   string
}

func (s *stage) try(ctx context.Context, version, method, url, body string) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	if strings.Contains(url, "/redfish/") {
		req.SetBasicAuth(sim.Username, sim.Password)
	} else {
		req.Header.Set("X-Auth-Token", s.token)
		req.Header.Set("OpenStack-API-Version", "compute "+version)
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, string(data)}, err
}

func (s *stage) send(want int, version, method, url, body string) answer {
	s.Helper()
	a, err := s.try(s.Context(), version, method, url, body)
	s.must(err)
	if a.status != want {
		s.Fatalf("%s %s: got %d, want %d: %s", method, url, a.status, want, a.body)
	}
	return a
}

func (s *stage) logIn() {
	body := fmt.Sprintf(`{"auth":{"identity":{"password":{"user":{"name":%q,"password":%q}}},"scope":{"project":{"name":%q}}}}`,
		sim.Username, sim.Password, sim.Project)
	s.token = s.send(http.StatusCreated, "", http.MethodPost, sim.AuthURL+"/auth/tokens", body).header.Get("X-Subject-Token")
}

const novaURL = "http://cloud.invalid/compute/v2.1"

func (s *stage) get(version, path string, into any) {
	s.Helper()
	s.must(json.Unmarshal([]byte(s.send(http.StatusOK, version, http.MethodGet, novaURL+path, "").body), into))
}

func (s *stage) actionURL(server string) string {
	return novaURL + "/servers/" + s.server(server).ID + "/action"
}

// act posts an action on web.
func (s *stage) act(body string) {
	s.Helper()
	s.send(http.StatusAccepted, "2.87", http.MethodPost, s.actionURL("web"), body)
}

func (s *stage) evacuate(server, dest string) {
	s.Helper()
	s.send(http.StatusOK, "2.87", http.MethodPost, s.actionURL(server), fmt.Sprintf(`{"evacuate":{"host":%q}}`, dest))
}

func (s *stage) putService(host, body string) {
	s.Helper()
	s.send(http.StatusOK, "2.87", http.MethodPut, novaURL+"/os-services/"+s.host(host).ServiceID, body)
}

func (s *stage) forceDown(host string) {
	s.Helper()
	s.putService(host, `{"forced_down":true}`)
}

// down crashes a host and forces it down.
func (s *stage) down(host string) {
	s.Helper()
	s.must(s.Crash(host))
	s.forceDown(host)
}

func (s *stage) power(device, resetType string) {
	s.Helper()
	var systems struct {
		Members []struct {
			Path string `json:"@odata.id"`
		}
	}
	s.must(json.Unmarshal([]byte(s.send(http.StatusOK, "", http.MethodGet, device+"/redfish/v1/Systems", "").body), &systems))
	s.send(http.StatusNoContent, "", http.MethodPost, device+systems.Members[0].Path+"/Actions/ComputerSystem.Reset", fmt.Sprintf(`{"ResetType":%q}`, resetType))
}

func (s *stage) off(host string) { s.power(sim.BMCURL(host), "ForceOff") }
func (s *stage) on(host string)  { s.power(sim.BMCURL(host), "On") }

// settle waits out a boot, a move or a power sync.
func settle() { time.Sleep(2 * time.Minute) }
