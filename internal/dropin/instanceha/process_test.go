package instanceha

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/config"
	"lifeboat/internal/sim"
)

// transcript is a log that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// await returns the first group of a pattern, once text matches it.
func await(t *testing.T, text func() string, pattern string) string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(text()); match != nil {
			return match[len(match)-1]
		} else if time.Now().After(deadline) {
			t.Fatalf("want %s in:\n%s", pattern, text())
		}
	}
}

// onLoopback serves a quick simulated cloud of three hosts, and points the pod's files at it.
// Its hosts' addresses are this machine's own, so none is probed.
func (p *pod) onLoopback() *sim.World {
	world := sim.New(sim.Options{ReportInterval: time.Second, BootTime: time.Second, SpawnTime: time.Second, StepTime: 10 * time.Millisecond})
	serve := func(h http.Handler) int {
		server := httptest.NewServer(h)
		p.t.Cleanup(server.Close)
		return server.Listener.Addr().(*net.TCPAddr).Port
	}
	fencing := "FencingConfig:\n"
	for _, name := range []string{"c1", "c2", "c3"} {
		must(p.t, world.AddHost(sim.HostSpec{Name: name, Aggregates: []string{"ha"}}))
		device, err := world.BMCHandler(name)
		must(p.t, err)
		fencing += fmt.Sprintf("  %s: {agent: redfish, ipaddr: 127.0.0.1, ipport: %d, login: %s, passwd: %s, uuid: %s}\n",
			name, serve(device), sim.Username, sim.Password, bmcSystem)
	}
	world.LabelAggregate("ha", map[string]string{"evacuable": "true"})
	p.write("fencing.yaml", fencing)
	p.clouds(fmt.Sprintf("http://127.0.0.1:%d%s", serve(world.Handler()), sim.AuthPath), "regionOne")
	p.t.Cleanup(world.Close)
	return world
}

func (p *pod) run() *transcript {
	log, done := new(transcript), make(chan error)
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		err := Process{Source: p.source(), Stderr: log}.Run(ctx)
		fmt.Fprintln(log, "ended:", err)
		done <- err
	}()
	p.t.Cleanup(func() {
		stop()
		must(p.t, <-done)
	})
	return log
}

func fetch(client *http.Client, url string) func() string {
	return func() string {
		resp, err := client.Get(url)
		if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return resp.Status + " " + string(body)
	}
}

const httpAddress = `standing in for InstanceHA" http=(\S+)`

func TestTLSFollowsARotation(t *testing.T) {
	p := newPod(t)
	p.onLoopback()
	p.env["METRICS_TLS_CERT"], p.env["METRICS_TLS_KEY"], p.env["METRICS_TLS_MIN_VERSION"] = p.dir+"/tls.crt", p.dir+"/tls.key", "1.3"
	first := p.certificate("tls")
	url := "https://" + await(t, p.run().String, httpAddress) + "/healthz"
	trusting := func(c tls.Certificate, version uint16) func() string {
		roots := x509.NewCertPool()
		roots.AddCert(c.Leaf)
		return fetch(&http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, MaxVersion: version}}}, url)
	}
	await(t, trusting(first, 0), "^200 OK ok$")
	contains(t, trusting(first, tls.VersionTLS12)(), "protocol version")
	second := p.certificate("tls")
	contains(t, trusting(second, 0)(), "200 OK ok")
	p.write("tls.key", "half written")
	contains(t, trusting(second, 0)(), "200 OK ok")
}

func TestRejectedHeartbeatsAreCounted(t *testing.T) {
	p := newPod(t)
	p.onLoopback()
	free, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	p.keys(heartbeats)
	p.env["HEARTBEAT_PORT"], p.env["HEARTBEAT_HMAC_KEY_PATH"] = fmt.Sprint(free.LocalAddr().(*net.UDPAddr).Port), p.write("key", heartbeatKey)
	address := await(t, p.run().String, httpAddress)
	conn, err := net.Dial("udp", free.LocalAddr().String())
	must(t, err)
	defer conn.Close()
	key, _ := hex.DecodeString(heartbeatKey)
	for _, signer := range [][]byte{key, []byte("another"), []byte("a third")} {
		body := append(binary.BigEndian.AppendUint64([]byte("HBV2"), 1700000000), "c1"...)
		mac := hmac.New(sha256.New, signer)
		mac.Write(body)
		_, err = conn.Write(mac.Sum(body))
		must(t, err)
	}
	await(t, fetch(http.DefaultClient, "http://"+address+"/metrics"), `rejected_total\{reason="hmac_failed"\} 2\n.*\{reason="timestamp_invalid"\} 1\n`)
}

func TestLostProtectionIsLoggedAtEveryLevel(t *testing.T) {
	p := newPod(t)
	p.onLoopback()
	p.keys("LOGLEVEL: CRITICAL")
	p.write("fencing.yaml", "FencingConfig:\n  c1: {agent: ilo}\n")
	await(t, p.run().String, "(?s)SHARED_STORAGE is not set.*c1 is not protected")
}

func TestRegionsSideBySideAndReload(t *testing.T) {
	p, other := newPod(t), newPod(t)
	t.Setenv("TMPDIR", p.dir)
	p.onLoopback()
	other.onLoopback()
	clouds, err := os.ReadFile(other.env[cloudsPath])
	must(t, err)
	other.write("clouds.yaml", strings.Replace(string(clouds), "regionOne", "regionTwo", 1))
	delete(p.env, StateVariable)
	delete(other.env, StateVariable)
	p.keys("DELTA: 20")
	log := p.run()
	await(t, other.run().String, httpAddress)
	await(t, log.String, httpAddress)

	files := Running(p.source().Getenv)
	if len(files) != 2 {
		t.Fatal(files)
	}
	socket, err := config.Socket(files[0])
	must(t, err)
	status := func() string {
		s, err := api.NewClient(socket).ComputeStatus(t.Context())
		return fmt.Sprintf("%+v %v", s, err)
	}
	await(t, status, "Armed:true.*SHARED_STORAGE is not set")

	p.keys("DISABLED: true", "SHARED_STORAGE: all")
	must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	await(t, status, `switched off in the configuration\] Warnings:\[\]`)

	must(t, os.Remove(p.env[configPath]))
	must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	await(t, status, "switched off.*the old configuration stays: .*config.yaml has gone")

	p.keys("DISABLED: false")
	p.write("fencing.yaml", "FencingConfig:\n  c1: {agent: redfish}\n")
	must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	await(t, status, "switched off.*the old configuration stays: the entry of c1 in .* no longer works")
	if strings.Contains(log.String(), sim.Password) {
		t.Error("a password is in the log")
	}
}
