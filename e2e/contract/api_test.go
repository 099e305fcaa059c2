package contract

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

type object = map[string]any

// api is plain HTTP, to set a stage and to spring the traps that the adapter avoids.
type api struct {
	token     string
	endpoints map[string]string // by service type
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func send(t *testing.T, method, url string, header http.Header, body object) answer {
	t.Helper()
	var data []byte
	if body != nil {
		var err error
		data, err = json.Marshal(body)
		check(t, err)
		header.Set("Content-Type", "application/json")
	}
	// Not the test's context, which ends before its cleanups run.
	req, err := http.NewRequestWithContext(context.Background(), method, url, bytes.NewReader(data))
	check(t, err)
	req.Header, req.Close = header, true
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	data, err = io.ReadAll(resp.Body)
	check(t, err)
	return answer{resp.StatusCode, resp.Header, data}
}

func (a answer) is(t *testing.T, status int) {
	t.Helper()
	if a.status != status {
		t.Fatalf("got %d, want %d: %s", a.status, status, a.body)
	}
}

func decode[T any](t *testing.T, a answer) (value T) {
	t.Helper()
	if a.status/100 != 2 {
		t.Fatalf("got %d: %s", a.status, a.body)
	}
	check(t, json.Unmarshal(a.body, &value))
	return value
}

// logIn scopes a user to the project of the same name.
func logIn(t *testing.T, authURL, user, password string) api {
	t.Helper()
	domain := object{"id": "default"}
	a := send(t, http.MethodPost, authURL+"/auth/tokens", http.Header{}, object{"auth": object{
		"identity": object{"methods": []string{"password"}, "password": object{"user": object{"name": user, "password": password, "domain": domain}}},
		"scope":    object{"project": object{"name": user, "domain": domain}},
	}})
	reply := decode[struct {
		Token struct {
			Catalog []struct {
				Type      string
				Endpoints []struct{ URL string }
			}
		}
	}](t, a)
	endpoints := map[string]string{}
	for _, entry := range reply.Token.Catalog {
		endpoints[entry.Type] = strings.TrimSuffix(entry.Endpoints[0].URL, "/")
	}
	return api{a.header.Get("X-Subject-Token"), endpoints}
}

func (a api) at(t *testing.T, version, method, path string, body object) answer {
	t.Helper()
	header := http.Header{"X-Auth-Token": {a.token}, "Openstack-Api-Version": {"compute " + version}}
	return send(t, method, a.endpoints["compute"]+path, header, body)
}

func (a api) nova(t *testing.T, method, path string, body object) answer {
	t.Helper()
	return a.at(t, "2.87", method, path, body)
}

func (a api) get(t *testing.T, path string) answer {
	t.Helper()
	return a.nova(t, http.MethodGet, path, nil)
}

func (a api) act(t *testing.T, id, action string, args object) answer {
	t.Helper()
	return a.nova(t, http.MethodPost, "/servers/"+id+"/action", object{action: args})
}
