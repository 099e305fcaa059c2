package ipmi

import (
	"context"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/types"

	"lifeboat/internal/fence"
)

// Identify reads the system's GUID, its serial and the BMC's own MAC. A BMC need
// have none of them, so only a failed login is an error.
func (d *Device) Identify(ctx context.Context) (fence.Identity, error) {
	var id fence.Identity
	err := d.inSession(ctx, func(c *client.Client) error {
		if r, err := c.GetSystemGUID(ctx); err == nil {
			// Most BMCs use this byte order, and it spells the UUID as the host's firmware does.
			if uuid, err := types.ParseGUID(r.GUID[:], types.GUIDModeSMBIOS); err == nil {
				id.UUID = uuid.String()
			}
		}
		var lan types.LanConfigParam_MAC
		if c.GetLanConfigParamFor(ctx, types.ChannelNumberSelf, &lan) == nil {
			id.BMCMAC = lan.MAC.String()
		}
		id.Serial = productSerial(ctx, c)
		return ctx.Err()
	})
	if err != nil { // the session may still be writing id
		return fence.Identity{}, err
	}
	return id, nil
}

// productSerial reads the serial on the machine's label from its first FRU.
func productSerial(ctx context.Context, c *client.Client) string {
	// The library indexes past the end of a malformed FRU.
	defer func() { _ = recover() }()
	var header types.FRUCommonHeader
	r, err := c.ReadFRUData(ctx, 0, 0, types.FRUCommonHeaderSize)
	if err != nil || header.Unpack(r.Data) != nil || header.ProductOffset8B == 0 {
		return ""
	}
	product, err := c.GetFRUAreaProduct(ctx, 0, uint16(header.ProductOffset8B)*8)
	if err != nil {
		return ""
	}
	return string(product.SerialNumber)
}
