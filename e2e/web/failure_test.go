//go:build e2e

package web

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"lifeboat/internal/demo"
)

func startDemo(t *testing.T) (v demo.Visit, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan demo.Visit, 1), make(chan error, 1)
	go func() { ended <- demo.Serve(ctx, 0, "test", func(v demo.Visit) error { ready <- v; return nil }) }()
	select {
	case v = <-ready:
	case err := <-ended:
		t.Fatal(errors.Join(errors.New("the demo ended"), err))
	}
	stop = sync.OnceFunc(func() { cancel(); must(t, <-ended) })
	t.Cleanup(stop)
	return v, stop
}

// The daemon, its store, its adapters and the browser are real, and the cloud is simulated.
func TestAHostFailsAndRecoversByKeyboardAlone(t *testing.T) {
	t.Parallel()
	v, stop := startDemo(t)
	b := openTab(t, v.API)
	b.prefer("dark")
	b.visit(v.Link)
	b.see("#verdict", "All 12 hosts are healthy", "fencing armed")
	if address := eval[string](b, "location.href"); strings.Contains(address, v.Token) {
		t.Errorf("the address bar keeps the token: %s", address)
	}
	b.see("#hosts", "rack-a", "rack-c", "vCPU")
	b.see("#findings", "scratch", "Remedy")
	b.shoot("healthy", true)

	b.goToFilter()
	b.press("compute-02")
	b.see("#hosts", "1 host found")
	b.tabTo(`[data-host="compute-02"]`)
	b.press("\r")
	b.see("#sheet", "compute-02", "power on", "Free room")
	b.shoot("host", false)
	b.press("\t\r")
	b.see("#rehearsal", "If compute-02 failed", "1 server would stay down", "scratch", "db-1")
	b.shoot("rehearsal", false)

	b.goToFilter()
	b.press("\x1b")
	b.see("#hosts", "rack-c")
	b.tabTo(`[data-fault="crash"]`)
	shown := b.record("#verdict h1, #incidents li, #incidents tr")
	b.press("\r")
	b.await("a server that has moved", func() bool { return strings.Contains(shown(), " moved running on compute-") })
	b.scrollToTop()
	b.shoot("incident", false)
	b.see("#history", "compute-02", "back in service")
	for _, want := range []string{"compute-02 failed. Lifeboat is recovering it", "moving +", "db-1 mov"} {
		if !strings.Contains(shown(), want) {
			t.Errorf("the page never showed %q, only:\n%s", want, shown())
		}
	}
	b.see("#verdict", "All 12 hosts are healthy")
	if !b.focused(`[data-fault="crash"]`) {
		t.Error("the refreshes took the focus away")
	}
	b.tabTo("#history summary")
	b.press("\r")
	b.see("#history .phases", "suspect +", "fencing +", "fenced +", "moving +", "moved +", "rejoining +", "healthy +")
	b.see("#audit", "by visitor (token)")
	b.prefer("light")
	b.shoot("recovered", true)

	stop()
	b.see("#stale", "No fresh data", "the daemon does not answer")
	b.see("#verdict", "The present state is unknown")
	b.scrollToTop()
	b.shoot("gone", false)
}
