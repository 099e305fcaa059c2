//go:build e2e

package ipmi_test

import (
	"testing"

	"lifeboat/internal/fence/ipmi"
	"lifeboat/internal/fence/ipmi/ipmitest"
)

func TestIdentifyOpenIPMI(t *testing.T) {
	sim := ipmitest.Start(t, "admin", "secret")
	d, err := ipmi.New(ipmi.Config{Address: sim.Address, Username: "admin", Password: "secret"})
	if err != nil {
		t.Fatal(err)
	}
	id, err := d.Identify(t.Context())
	if err != nil || id.UUID != "03020100-0504-0706-0809-0a0b0c0d0e0f" || id.Serial != "SN42" || !sim.Powered() {
		t.Fatalf("Identify = %+v, %v", id, err)
	}
}
