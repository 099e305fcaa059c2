package aws

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"lifeboat/internal/router"
)

// ErrUntested is wrapped when EC2 does not say whether an action is allowed.
var ErrUntested = errors.New("untested")

var errNoDryRun = router.Mark(errors.New("EC2 has no dry run for the calls that move an address, so their permission cannot be tested; "+
	"check that the role's policy allows ec2:"+assignIPv4+", or for IPv6 ec2:"+assignIPv6+" and ec2:"+unassignIPv6), ErrUntested)

// DryRun asks EC2 whether the role may carry out each action, and changes nothing.
// An action that cannot be read is passed over, since Read says why.
func (c *Cloud) DryRun(ctx context.Context, actions []router.Action) []error {
	errs := make([]error, len(actions))
	asked := map[string]error{} // permissions go by route table
	for i, seen := range c.Read(ctx, actions) {
		if seen.Err != nil {
			continue
		}
		switch a := actions[i].(type) {
		case VIP:
			errs[i] = errNoDryRun
		case Route:
			if _, done := asked[a.Table]; !done || seen.Holder == "" {
				asked[a.Table] = c.tryRoute(ctx, a, seen.Holder)
			}
			errs[i] = asked[a.Table]
		case ElasticIP:
			var eni networkInterface
			if eni, errs[i] = c.resolve(ctx, a.Target); errs[i] == nil {
				errs[i] = c.try(ctx, newQuery(associateAddress, "AllocationId", a.Allocation, "NetworkInterfaceId", eni.ID, "AllowReassociation", "false"))
			}
		}
	}
	return errs
}

// tryRoute asks for the route as it is, since some stand-ins for EC2 ignore DryRun.
func (c *Cloud) tryRoute(ctx context.Context, r Route, holder string) error {
	ask := func(call string) error {
		q := newQuery(call, "RouteTableId", r.Table, r.destinationKey(), r.Destination)
		if strings.HasPrefix(holder, "eni-") {
			q["NetworkInterfaceId"] = []string{holder}
		} else if holder != "" {
			q["GatewayId"] = []string{holder}
		}
		return c.try(ctx, q)
	}
	if err := ask(replaceRoute); err != nil || holder != "" {
		return err
	}
	return ask(createRoute)
}

func (c *Cloud) try(ctx context.Context, q query) error {
	q["DryRun"] = []string{"true"}
	switch err := c.call(ctx, q, nil); {
	case codeOf(err) == "DryRunOperation":
		return nil
	case err == nil, errors.Is(err, router.ErrRejected):
		return router.Mark(fmt.Errorf("EC2 did not answer a dry run of %s as one, so its permission is not known; check that the role's policy allows ec2:%[1]s", q["Action"][0]), ErrUntested)
	default:
		return err
	}
}
