//go:build e2e

package etcd

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"lifeboat/internal/store"
	"lifeboat/internal/store/etcd/etcdtest"
	"lifeboat/internal/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, f func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err := f(); err == nil || time.Now().After(deadline) {
			must(t, err)
			return
		}
	}
}

func connect(t *testing.T, cfg Config) *Store {
	t.Helper()
	s := New(cfg)
	t.Cleanup(func() { s.Close() })
	eventually(t, func() error {
		_, err := s.ReadLease(t.Context(), "x")
		return err
	})
	return s
}

// certificate returns one that is its own authority, for both ends on 127.0.0.1.
func certificate(t *testing.T) (config *tls.Config, file string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	template.Subject.Organization = []string{"test"}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	config = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	config.RootCAs.AppendCertsFromPEM(both)
	file = filepath.Join(t.TempDir(), "both.pem")
	must(t, os.WriteFile(file, both, 0o600))
	return config, file
}

func TestContractWithTLSAndLogin(t *testing.T) {
	trust, file := certificate(t)
	member := etcdtest.Start(t, 1, "https", "--cert-file="+file, "--key-file="+file, "--bcrypt-cost=4")[0]
	cfg := Config{Endpoints: []string{member.Address}, Prefix: "/ours", TLS: trust}
	admin, ctx := connect(t, cfg).client, t.Context()
	done := func(_ any, err error) { must(t, err) }
	for _, user := range []string{"root", "lifeboat"} {
		done(admin.RoleAdd(ctx, user))
		done(admin.UserAdd(ctx, user, "s3cret"))
		done(admin.UserGrantRole(ctx, user, user))
	}
	done(admin.RoleGrantPermission(ctx, "lifeboat", "/ours/", clientv3.GetPrefixRangeEnd("/ours/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	done(admin.AuthEnable(ctx))
	cfg.Username, cfg.Password = "lifeboat", "s3cret"

	storetest.Run(t, func(t *testing.T) storetest.Open {
		own := cfg
		own.Prefix += "/" + rand.Text()
		return func() store.Backend { return New(own) }
	})

	for want, spoil := range map[string]func(*Config){
		"correct username and password_file": func(c *Config) { c.Password = "s3cret-not" },
		"under store_login":                  func(c *Config) { c.Username = "" },
		"readwrite on the prefix /theirs/":   func(c *Config) { c.Prefix = "/theirs" },
		"signed by unknown authority":        func(c *Config) { c.TLS = &tls.Config{RootCAs: x509.NewCertPool()} },
		"under store_login if it uses TLS":   func(c *Config) { c.TLS = nil },
	} {
		bad := cfg
		spoil(&bad)
		s := New(bad)
		if _, err := s.ReadLease(ctx, "x"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
		s.Close()
	}

	// A restart forgets the tokens.
	s := connect(t, cfg)
	records := storetest.Take(t, s, "compute")
	member.Kill()
	member.Restart()
	eventually(t, func() error { return records.Write(ctx, []store.Record{{Kind: "k", Key: "a", Value: []byte("1")}}) })
}

func TestAnyMemberMayFail(t *testing.T) {
	members := etcdtest.Start(t, 3, "http")
	cfg := Config{Prefix: "/p"}
	for _, m := range members {
		cfg.Endpoints = append(cfg.Endpoints, m.Address)
	}
	records := storetest.Take(t, connect(t, cfg), "compute")
	write := func(key string) error {
		return records.Write(t.Context(), []store.Record{{Kind: "k", Key: key, Value: []byte("1")}})
	}
	for _, m := range members {
		m.Kill()
		eventually(t, func() error { return write(m.Address) })
		m.Restart()
	}
	members[0].Kill()
	members[1].Kill()
	if write("no majority") == nil {
		t.Error("one member of three took a write")
	}
	members[1].Restart()
	eventually(t, func() error { return write("after") })
	if got, err := connect(t, cfg).Records("compute", 0).List(t.Context(), "k"); len(got) != 4 || err != nil {
		t.Errorf("got %q, %v; want the four writes that succeeded", got, err)
	}
}
