package openstack

import "context"

// ShowsPins reports that Nova is new enough to say which servers are pinned to a zone.
func (c *Client) ShowsPins(ctx context.Context) (bool, error) {
	version, err := c.serverVersion(ctx)
	return version == pinVersion, err
}
