package redfish

import (
	"context"
	"time"

	"lifeboat/internal/fence"
)

// nicsWithin bounds the reading of network cards, which take a request each.
const nicsWithin = 10 * time.Second

// Identify reads the system and its network cards.
func (d *Device) Identify(ctx context.Context) (fence.Identity, error) {
	ref, err := d.findSystem(ctx)
	var s struct {
		UUID, SerialNumber, HostName string
		EthernetInterfaces           link
	}
	if err == nil {
		_, err = get(ctx, d, ref, &s)
	}
	if err != nil {
		return fence.Identity{}, d.named(err)
	}
	return fence.Identity{UUID: s.UUID, Serial: s.SerialNumber, HostName: s.HostName, MACs: d.macs(ctx, s.EthernetInterfaces.ID)}, nil
}

// macs returns those that can be read. Some BMCs show them only under a licence.
func (d *Device) macs(ctx context.Context, ref string) (macs []string) {
	if ref == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, nicsWithin)
	defer cancel()
	var nics struct{ Members []link }
	if _, err := get(ctx, d, ref, &nics); err != nil {
		return nil
	}
	for _, member := range nics.Members[:min(len(nics.Members), fence.MaxMACs)] {
		var nic struct{ MACAddress, PermanentMACAddress string }
		if _, err := get(ctx, d, member.ID, &nic); err != nil {
			break
		}
		macs = append(macs, nic.MACAddress, nic.PermanentMACAddress)
	}
	return macs
}
