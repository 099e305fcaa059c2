package compute_test

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"testing"
	"time"

	"lifeboat/internal/sim"
)

// tally counts the requests to the cloud, by path.
type tally struct {
	next  http.RoundTripper
	mu    sync.Mutex
	paths map[string]int
}

func (t *tally) RoundTrip(r *http.Request) (*http.Response, error) {
	t.mu.Lock()
	if "http://"+r.URL.Host+sim.AuthPath == sim.AuthURL {
		t.paths[r.URL.Path]++
	}
	t.mu.Unlock()
	return t.next.RoundTrip(r)
}

func (t *tally) take() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer clear(t.paths)
	return maps.Clone(t.paths)
}

func TestIdleRequestsDoNotGrowWithHosts(t *testing.T) {
	var minutes []map[string]int
	for _, hosts := range []int{10, 100} {
		requests := &tally{paths: map[string]int{}}
		onBench(t, fmt.Sprint(hosts), func(b *bench) {
			requests.next, b.network = b.network, requests
			for n := 5; n <= hosts; n++ {
				host := fmt.Sprint("c", n)
				b.must(b.world.AddHost(sim.HostSpec{Name: host}))
				b.must(b.world.AddServer(sim.ServerSpec{Name: "on-" + host, Host: host}))
				b.entries[host] = []string{sim.BMCURL(host)}
			}
		}, func(*bench) {
			requests.take()
			time.Sleep(5 * time.Minute)
			minutes = append(minutes, requests.take())
		})
	}
	if t.Failed() {
		return
	}
	if small, large := minutes[0], minutes[1]; len(small) == 0 || !maps.Equal(small, large) {
		t.Errorf("in five idle minutes, 10 hosts took %v and 100 hosts %v", small, large)
	}
}
