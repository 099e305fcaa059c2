package dial_test

import (
	"errors"
	"net"
	"strings"
	"testing"

	"lifeboat/internal/fence/agent"
	"lifeboat/internal/fence/bmh"
	"lifeboat/internal/fence/dial"
	"lifeboat/internal/fence/ipmi"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/kube"
)

// No test here connects: the dialer's hook is called with what a name would have resolved to.
var refused = []string{
	"169.254.0.1", "169.254.169.254", "::ffff:169.254.169.254", "::ffff:a9fe:a9fe", "fe80::1", "FEBF::1",
	"fd00:ec2::254", "FD00:EC2:0::0254", "100.100.100.200", "::ffff:100.100.100.200", "metadata.google.internal", "Metadata.Google.Internal.",
	"0.0.0.0", "::", "::ffff:0.0.0.0", "224.0.0.1", "::ffff:239.1.1.1", "ff02::1", "255.255.255.255",
}

func TestResolvedAddresses(t *testing.T) {
	hook := dial.New(0).Control
	for _, host := range append([]string{"", "fe80::1%eth0", "fd00:ec2::254%eth0", "::%eth0"}, refused...) {
		if _, ok := errors.AsType[dial.Refusal](hook("tcp", net.JoinHostPort(host, "443"), nil)); !ok {
			t.Errorf("%q is allowed", host)
		}
	}
	for _, host := range []string{"127.0.0.1", "::1", "::ffff:127.0.0.1", "169.253.255.255", "169.255.0.0", "100.100.100.201", "fd00:ec2::255", "fec0::1"} {
		if err := hook("udp", net.JoinHostPort(host, "623"), nil); err != nil {
			t.Error(err)
		}
	}
}

func TestEveryConstructorRefuses(t *testing.T) {
	errOf := func(_ any, err error) error { return err }
	for _, host := range refused {
		address := net.JoinHostPort(host, "443")
		for name, err := range map[string]error{
			"ipmi":         errOf(ipmi.New(ipmi.Config{Address: address})),
			"redfish":      errOf(redfish.New(redfish.Config{Address: "https://" + address, Username: "admin"})),
			"agent":        errOf(agent.New(agent.Config{Program: "/bin/sh", Address: address})),
			"agent option": errOf(agent.New(agent.Config{Program: "/bin/sh", Options: map[string]string{"auth_url": "https://" + address}})),
			"bmh":          errOf(bmh.New(bmh.Config{Kube: kube.Config{Server: address, Token: "t"}, Namespace: "a", Name: "b"})),
		} {
			if err == nil || !strings.Contains(err.Error(), "nothing is sent there") {
				t.Errorf("%s at %s: error = %v", name, address, err)
			}
		}
	}
}
