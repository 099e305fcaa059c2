package bmh

import (
	"context"

	"lifeboat/internal/fence"
	"lifeboat/internal/kube"
)

// inspected is the part of a BareMetalHost that describes its machine.
type inspected struct {
	Spec   struct{ BootMACAddress string }
	Status struct {
		Hardware struct {
			Hostname     string
			SystemVendor struct{ SerialNumber string }
			NICs         []struct{ MAC string }
		}
	}
}

// Identify returns what Metal3 was told, and what it found when it inspected the machine. The BMC is not asked.
func (d *Device) Identify(ctx context.Context) (fence.Identity, error) {
	h, err := kube.Get[inspected](ctx, d.client, d.ref)
	if err != nil {
		return fence.Identity{}, d.named(err)
	}
	hardware := h.Status.Hardware
	id := fence.Identity{Serial: hardware.SystemVendor.SerialNumber, HostName: hardware.Hostname, MACs: []string{h.Spec.BootMACAddress}}
	for _, nic := range hardware.NICs {
		id.MACs = append(id.MACs, nic.MAC)
	}
	return id, nil
}
