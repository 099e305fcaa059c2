//go:build e2e

package novadb

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"lifeboat/internal/api/apitest"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/permit"
)

// schema has the columns of Nova's that are used here. The lab's tests run on Nova's own.
const schema = `CREATE DATABASE nova_api CHARACTER SET utf8mb3;
CREATE TABLE nova_api.instance_groups (id INT PRIMARY KEY, uuid VARCHAR(36) UNIQUE, name VARCHAR(255), updated_at DATETIME);
CREATE TABLE nova_api.instance_group_policy (id INT PRIMARY KEY, group_id INT, policy VARCHAR(255), rules TEXT, updated_at DATETIME);
INSERT INTO nova_api.instance_groups VALUES (1, 'a', 'wéb', NULL), (2, 'b', NULL, NULL);
INSERT INTO nova_api.instance_group_policy VALUES (2, 1, 'anti-affinity', '{"max_server_per_host": "2"}', NULL), (1, 2, 'affinity', NULL, NULL);`

// startMariaDB returns the address of an account without grants, and the administrator's connection.
func startMariaDB(t *testing.T, cert apitest.Certificate) (Address, *sql.DB) {
	dir, address := t.TempDir(), freeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	socket := filepath.Join(dir, "socket")
	options := []string{"--no-defaults", "--user=root", "--datadir=" + dir + "/data", "--skip-name-resolve", "--innodb-flush-method=nosync", "--debug-no-sync"}
	if out, err := exec.Command("mariadb-install-db", append(options, "--skip-test-db")...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	server := exec.CommandContext(t.Context(), "mariadbd", append(options, "--bind-address=127.0.0.1", "--port="+port,
		"--socket="+socket, "--ssl-cert="+cert.CertFile, "--ssl-key="+cert.KeyFile, "--log-error="+dir+"/log")...)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	root, err := sql.Open("mysql", "root@unix("+socket+")/?multiStatements=true")
	must(t, err)
	t.Cleanup(func() { root.Close() })
	for deadline := time.Now().Add(time.Minute); root.Ping() != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(dir + "/log")
			t.Fatalf("MariaDB did not start:\n%s", log)
		}
	}
	_, err = root.Exec(schema + fmt.Sprintf("CREATE USER 'lb'@'%%' IDENTIFIED BY %q REQUIRE SSL", password))
	must(t, err)
	return Address{"lb", address, "nova_api"}, root
}

func TestAgainstMariaDB(t *testing.T) {
	ctx, cert := t.Context(), apitest.NewCertificate(t)
	address, root := startMariaDB(t, cert)
	open := func(password string, trust *tls.Config) *DB {
		db, err := Open(address, password, trust)
		must(t, err)
		t.Cleanup(func() { db.Close() })
		return db
	}
	admin := func(t *testing.T, statement string) {
		_, err := root.Exec(statement)
		must(t, err)
	}
	stored := func(t *testing.T) (all string) {
		must(t, root.QueryRow("SELECT GROUP_CONCAT(policy, QUOTE(rules) ORDER BY id) FROM nova_api.instance_group_policy").Scan(&all))
		return all
	}
	db, grants := open(password, cert.Trust), strings.Join(address.Grants(), " ")
	web := inventory.GroupSpec{Name: "wéb", Policy: inventory.AntiAffinity, MaxPerHost: 2}
	wantWeb := func(t *testing.T) {
		t.Helper()
		if got, err := db.Read(ctx, "a"); got != web || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, web)
		}
	}

	t.Run("errors say what to grant", func(t *testing.T) {
		wantError(t, db.Relax(ctx, "a"), inventory.ErrDenied, grants)
		admin(t, "GRANT SELECT ON nova_api.instance_groups TO lb; GRANT SELECT ON nova_api.instance_group_policy TO lb")
		wantError(t, db.Relax(ctx, "a"), inventory.ErrDenied, grants)
		admin(t, grants)
		wantError(t, open("hunter3", cert.Trust).Relax(ctx, "a"), inventory.ErrDenied, "password_file")
		wantError(t, db.Relax(ctx, "a' OR '1'='1"), inventory.ErrNotFound, "has no server group")
		wantWeb(t)
	})
	t.Run("TLS", func(t *testing.T) {
		wantError(t, open(password, apitest.NewCertificate(t).Trust).Relax(ctx, "a"), inventory.ErrNotSent, "ca_file")
		_, err := open(password, nil).Relaxed(ctx) // the account requires TLS
		must(t, err)
	})
	t.Run("relax and restore", func(t *testing.T) {
		before := stored(t)
		must(t, errors.Join(db.Relax(ctx, "a"), db.Relax(ctx, "a"), db.Relax(ctx, "b")))
		if got, err := db.Relaxed(ctx); err != nil || !maps.Equal(got, map[string]inventory.GroupSpec{"a": web, "b": {Policy: inventory.Affinity}}) {
			t.Errorf("relaxed: %v, %v", got, err)
		}
		wantError(t, db.Update(ctx, "a", inventory.GroupSpec{Name: web.Name, Policy: inventory.SoftAntiAffinity}, web), inventory.ErrRefused, "set aside")
		must(t, errors.Join(db.Restore(ctx, "a"), db.Restore(ctx, "a"), db.Restore(ctx, "b")))
		if left, err := db.Relaxed(ctx); stored(t) != before || len(left) > 0 || err != nil {
			t.Errorf("restored to %s from %s, leaving %v, %v", stored(t), before, left, err)
		}
	})
	t.Run("a refused update changes nothing", func(t *testing.T) {
		for _, name := range []string{"🚤", strings.Repeat("x", 256)} {
			wantError(t, db.Update(ctx, "a", web, inventory.GroupSpec{Name: name, Policy: inventory.Affinity}), inventory.ErrNotSent, "use a name")
		}
		deposed := permit.With(ctx, func() error { return errors.New("lease lost") })
		wantError(t, db.Relax(deposed, "a"), inventory.ErrNotSent, "no longer leads")
		wantWeb(t)
	})
	t.Run("a write between read and write wins", func(t *testing.T) {
		intrude := permit.With(ctx, func() error {
			_, err := root.Exec("UPDATE nova_api.instance_groups SET name = 'WÉB' WHERE id = 1")
			return err
		})
		wantError(t, db.Update(intrude, "a", web, inventory.GroupSpec{Name: "x", Policy: inventory.Affinity}), inventory.ErrRefused, "changed meanwhile")
		web.Name = "WÉB"
		wantWeb(t)
	})
	t.Run("a locked row ends the call", func(t *testing.T) {
		tx, err := root.BeginTx(context.Background(), nil)
		must(t, err)
		_, err = tx.Exec("SELECT * FROM nova_api.instance_group_policy FOR UPDATE")
		must(t, err)
		wantError(t, db.Relax(ctx, "a"), inventory.ErrNotSent, "try again")
		must(t, tx.Rollback())
		wantWeb(t)
	})
	t.Run("of updates at once, one wins", func(t *testing.T) {
		var won atomic.Int32
		var all sync.WaitGroup
		for n := range 8 {
			all.Go(func() {
				if err := db.Update(ctx, "a", web, inventory.GroupSpec{Name: fmt.Sprint(n, "'; --"), Policy: inventory.Affinity}); err == nil {
					won.Add(1)
				} else {
					wantError(t, err, inventory.ErrRefused, "changed meanwhile")
				}
			})
		}
		all.Wait()
		if got := stored(t); won.Load() != 1 || got != "affinityNULL,affinity'{}'" {
			t.Errorf("%d won, leaving %s", won.Load(), got)
		}
	})
}
