package aws

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/routertest"
)

func TestDryRunMovesNothing(t *testing.T) {
	allowed := ec2test.Fault{Status: http.StatusPreconditionFailed, Code: "DryRunOperation"}
	elastic := ElasticIP{Allocation: ec2test.Allocation, Target: device1}
	const peer = ec2test.InterfaceB
	for name, tt := range map[string]struct {
		action           router.Action
		resource, holder string
		// A call with no answer here is carried out, as by a stand-in that ignores DryRun.
		answers     map[string]ec2test.Fault
		calls, want string
		untested    bool
	}{
		"allowed":          {route4, route4.Destination, peer, map[string]ec2test.Fault{replaceRoute: allowed}, replaceRoute, "", false},
		"denied":           {route4, route4.Destination, peer, map[string]ec2test.Fault{replaceRoute: ec2test.Denied}, replaceRoute, "allow ec2:ReplaceRoute", false},
		"cannot create":    {route4, route4.Destination, "", map[string]ec2test.Fault{replaceRoute: allowed, createRoute: ec2test.Denied}, replaceRoute + " " + createRoute, "allow ec2:CreateRoute", false},
		"ignored":          {route4, route4.Destination, peer, nil, replaceRoute, "ec2:ReplaceRoute", true},
		"ignored, missing": {route4, route4.Destination, "", nil, replaceRoute, "ec2:ReplaceRoute", true},
		"Elastic IP":       {elastic, ec2test.Allocation, peer, map[string]ec2test.Fault{associateAddress: ec2test.Denied}, associateAddress, "allow ec2:AssociateAddress", false},
		"address":          {vip4, vip4.Address.String(), peer, nil, "", "ec2:AssignPrivateIpAddresses", true},
	} {
		t.Run(name, func(t *testing.T) {
			ec2 := routertest.ServeEC2(t, ec2test.Options{})
			ec2.Give(tt.resource, tt.holder)
			for call, answer := range tt.answers {
				ec2.Fail(call, answer)
			}
			cloud, _ := open(t, Config{}, tt.action)
			err := cloud.DryRun(t.Context(), []router.Action{tt.action})[0]
			if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) || errors.Is(err, ErrUntested) != tt.untested {
				t.Errorf("got %v, want %q", err, tt.want)
			}
			if got := calls(ec2.Writes()); got != tt.calls || ec2.Holder(tt.resource) != tt.holder {
				t.Errorf("calls %q, want %q; the holder is %q", got, tt.calls, ec2.Holder(tt.resource))
			}
			for _, r := range ec2.Writes() {
				if r.Form.Get("DryRun") != "true" {
					t.Errorf("%v is no dry run", r.Form)
				}
			}
		})
	}
}
