package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestSharedStores(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "secret", "s3cret\r\n")
	const cluster = "\nstore_login: {server: 127.0.0.1:6443, token_file: secret}"
	for text, want := range map[string]string{
		"store: ETCD://127.0.0.1, 127.0.0.2:2380,[::1]/lifeboat/one/":                         "etcd://127.0.0.1:2379,127.0.0.2:2380,[::1]:2379/lifeboat/one",
		"store: etcd://localhost/p\nstore_login: {username: u, password_file: secret}":        "etcd://localhost:2379/p",
		"store: Kubernetes://ha/lifeboat/\nreplicas: {lease: 2s, advertise: ctl-1}" + cluster: "kubernetes://ha/lifeboat",
	} {
		c := load(t, dir, text+"\ncompute:")
		s, err := c.OpenStore()
		must(t, err)
		if got := fmt.Sprint(s); got != want || !c.SharedStore() {
			t.Errorf("%q opens %s", text, got)
		}
		if again := load(t, dir, string(Marshal(c))); !reflect.DeepEqual(again, c) {
			t.Errorf("%q is printed as\n%s", text, Marshal(c))
		}
	}
	for text, want := range map[string]string{
		"store: redis://127.0.0.1/0":                                                      ":1: store: is not a kind of store",
		"store: etcd://127.0.0.1:2379":                                                    ":1: store: has no prefix",
		"store: etcd:///p":                                                                ":1: store: has an endpoint",
		"store: etcd://127.0.0.1/p,127.0.0.2/p":                                           ":1: store: has no prefix, or one with",
		"store: etcd://u:s3cret@127.0.0.1/p":                                              ":1: store: holds a login",
		"store: etcd://http://127.0.0.1:2379/p":                                           ":1: store: has ",
		"store: etcd://127.0.0.1/p" + cluster:                                             ":2: store_login.server: means nothing",
		"store: file:///x" + cluster:                                                      ":2: store_login.token_file: means nothing",
		"store: kubernetes://ha/lifeboat":                                                 ":1: store: names no cluster",
		"store: kubernetes://HA/lifeboat" + cluster:                                       ":1: store: does not name a namespace",
		"store: kubernetes://ha" + cluster:                                                ":1: store: does not name a namespace",
		"store: etcd://127.0.0.1/p\nstore_login: {username: u}":                           "only one of username and password_file",
		"store: etcd://127.0.0.1/p\nstore_login: {ca_file: secret}":                       ":2: store_login.ca_file: ",
		"store: etcd://etcd.invalid/p\nstore_login: {username: u, password_file: secret}": "in the clear",
		"store: etcd://127.0.0.1/p\nreplicas: {lease: 10ms}":                              ":2: replicas.lease: 10ms is out of range",
		"store: etcd://127.0.0.1/p\nreplicas: {advertise: 0.0.0.0}":                       ":2: replicas.advertise: is not one machine's",
	} {
		_, err := Load(write(t, dir, "lifeboat.yaml", text+"\ncompute:"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
