//go:build e2e && linux

package charts

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"go.yaml.in/yaml/v3"

	"lifeboat/internal/config"
	"lifeboat/internal/kube/kubetest"
)

func testMetal3(t *testing.T, c cluster) {
	for _, document := range documents[yaml.Node](t, read(t, "../../deploy/metal3/pod.yaml")) {
		var whole any
		var head struct {
			APIVersion string `yaml:"apiVersion"`
			Kind       string
			Metadata   struct{ Namespace string }
		}
		must(t, errors.Join(document.Decode(&whole), document.Decode(&head)))
		body, err := json.Marshal(whole)
		must(t, err)
		path := strings.Replace("/apis/"+head.APIVersion, "/apis/v1", "/api/v1", 1)
		if head.Metadata.Namespace != "" {
			path += "/namespaces/" + head.Metadata.Namespace
		}
		c.Do(t, http.MethodPost, path+"/"+strings.ToLower(head.Kind)+"s?fieldValidation=Strict", string(body))
	}
	c.AwaitRight(t, "metal3", "lifeboat", kubetest.Request{Verb: "list", Resource: "configmaps", Namespace: "metal3"})

	link := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "eth1"}, PeerName: "switch"}
	must(t, netlink.LinkAdd(link))
	peer, err := netlink.LinkByName(link.PeerName)
	must(t, err)
	must(t, errors.Join(netlink.LinkSetUp(link), netlink.LinkSetUp(peer)))
	// The pod's root has no dnsmasq, and this network no origin of images.
	p := c.run(t, placement{namespace: "metal3", deployment: "ironic", node: "boot-1", ip: "127.0.0.1", edit: func(text string) string {
		_, err := config.Load(write(t, t.TempDir(), "lifeboat.yaml", strings.Replace(text, "store:", "#", 1))) // that store needs a pod
		must(t, err)
		return regexp.MustCompile(`(?m)^  (dhcp|images):.*\n`).ReplaceAllString(text, "")
	}})
	p.awaitOutput(t, "leased to boot-1", "status")
	p.awaitReady(t)
	p.awaitOutput(t, "boot-1", "incidents")
	p.exec(t, "records", "export")
	p.stop(t, syscall.SIGTERM)
	if allowed, refused := c.Requests(t, "metal3", "lifeboat"); len(allowed) == 0 || len(refused) > 0 {
		t.Errorf("%d requests were allowed, and these refused: %v", len(allowed), refused)
	}
}
