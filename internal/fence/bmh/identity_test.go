package bmh

import "testing"

func TestIdentify(t *testing.T) {
	f := newFake(`{"spec":{"bootMACAddress":"02:00:00:00:00:0A"},"status":{"hardware":{"hostname":"c1.example",
		"systemVendor":{"serialNumber":"S1"},"nics":[{"mac":"02:00:00:00:00:0a"},{"mac":"02:00:00:00:00:0b"}]}}}`)
	r := f.start(t).Identify(t.Context())[0]
	if r.Err != nil || r.Identities[0].String() != "host name c1.example, serial S1, MAC 02:00:00:00:00:0a 02:00:00:00:00:0b" || f.patches > 0 {
		t.Fatalf("Identify = %+v", r)
	}
}
