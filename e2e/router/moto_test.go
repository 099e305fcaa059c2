//go:build e2e

package router

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/telemetry/xrtest"
)

func freeAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	return l.Addr().String()
}

type moto struct {
	t   *testing.T
	url string
}

func (m moto) post(path, contentType, service, body string) (string, error) {
	req, err := http.NewRequest(http.MethodPost, m.url+path, strings.NewReader(body))
	check(m.t, err)
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=madeup/20300101/"+ec2test.Region+"/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", body, resp.Status, answer)
	}
	return string(answer), err
}

// call returns the answer to "Action&Key=value".
func (m moto) call(service, format string, args ...any) string {
	m.t.Helper()
	version := map[string]string{"ec2": "2016-11-15", "iam": "2010-05-08"}[service]
	answer, err := m.post("/", "application/x-www-form-urlencoded", service, "Version="+version+"&Action="+fmt.Sprintf(format, args...))
	check(m.t, err)
	return answer
}

// checkLogins makes moto check signatures and policies, or stop.
func (m moto) checkLogins(on bool) {
	_, err := m.post("/moto-api/reset-auth", "text/plain", "", map[bool]string{true: "0", false: "inf"}[on])
	check(m.t, err)
}

func element(answer, name string) string {
	_, rest, _ := strings.Cut(answer, "<"+name+">")
	text, _, _ := strings.Cut(rest, "<")
	return text
}

// documentedPolicy allows the calls that docs/router.md names, and no others.
func documentedPolicy(t *testing.T) string {
	docs, err := os.ReadFile("../../docs/router.md")
	check(t, err)
	actions := regexp.MustCompile(`"ec2:(?:Describe|Assign|Unassign|Replace|Create|Associate)\w+"`).FindAllString(string(docs), -1)
	return `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Resource":"*","Action":[` + strings.Join(actions, ",") + `]}]}`
}

// Moto does not take an address from its holder, so only routes start at the other router.
// It drops the destination of a route to a prefix list, and cannot find the holder of an IPv6 address.
func TestRoutesAndAddressesMoveInMoto(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	start(t, []string{"MOTO_EC2_LOAD_DEFAULT_AMIS=false"}, cmp.Or(os.Getenv("MOTO_SERVER"), "moto_server"), "-H", "127.0.0.1", "-p", port)
	binary, m := build(t), moto{t, "http://" + address}
	await(t, func() error { _, err := m.post("/moto-api/reset", "text/plain", "", ""); return err })

	vpc := element(m.call("ec2", "CreateVpc&CidrBlock=10.0.0.0/16"), "vpcId")
	subnet := element(m.call("ec2", "CreateSubnet&VpcId=%s&CidrBlock=10.0.2.0/24", vpc), "subnetId")
	table := element(m.call("ec2", "CreateRouteTable&VpcId=%s", vpc), "routeTableId")
	launched := m.call("ec2", "RunInstances&ImageId=ami-1&MinCount=1&MaxCount=1&SubnetId=%s", subnet)
	instance, ours := element(launched, "instanceId"), element(launched, "networkInterfaceId")
	theirs := element(m.call("ec2", "CreateNetworkInterface&SubnetId=%s", subnet), "networkInterfaceId")
	elastic := element(m.call("ec2", "AllocateAddress&Domain=vpc"), "allocationId")
	for _, destination := range []string{"DestinationCidrBlock=192.0.2.0/24", "DestinationIpv6CidrBlock=2001:db8:1::/48"} {
		m.call("ec2", "CreateRoute&RouteTableId=%s&NetworkInterfaceId=%s&%s", table, theirs, destination)
	}
	m.call("iam", "CreateUser&UserName=router")
	m.call("iam", "PutUserPolicy&UserName=router&PolicyName=p&PolicyDocument=%s", url.QueryEscape(documentedPolicy(t)))
	key := m.call("iam", "CreateAccessKey&UserName=router")
	m.checkLogins(true)

	dir, listen := folder(t), freeAddress(t)
	config := fmt.Sprintf("socket: s\nmetrics: ''\nrouter:\n  listen: %s\n  aws: {endpoint: '%s', instance_id: %s}\n  groups:\n  - interface: Hu0\n    vrid: 1\n    actions:\n", listen, m.url, instance)
	destinations := []string{"192.0.2.0/24", "2001:db8:1::/48", "198.51.100.0/24", "2001:db8:2::/48"}
	for _, destination := range destinations {
		config += fmt.Sprintf("    - aws_route: {route_table: %s, destination: '%s', interface_id: %s}\n", table, destination, ours)
	}
	config += "    - aws_vip: {device_index: 0, address: 10.0.2.100}\n    - aws_elastic_ip: {device_index: 0, allocation_id: " + elastic + "}\n"
	l := lifeboat{t, binary, write(t, dir, "lifeboat.yaml", config)}
	metadata := httptest.NewServer(ec2test.New(ec2test.Options{}))
	defer metadata.Close()
	login := func(secret string) []string {
		return append(ec2test.Environment(metadata.URL), "AWS_ACCESS_KEY_ID="+element(key, "AccessKeyId"), "AWS_SECRET_ACCESS_KEY="+secret)
	}

	wrong := start(t, login("wrong"), binary, "run", "-c", l.file)
	l.awaitOutput("status", "check the role's credentials")
	wrong.kill()
	start(t, login(element(key, "SecretAccessKey")), binary, "run", "-c", l.file)
	l.awaitOutput("status", "at "+theirs)
	xr, err := xrtest.Dial(t.Context(), listen, "xr")
	check(t, err)
	defer xr.Close()
	check(t, xr.Report(router.Master, router.SessionID{Interface: "Hu0", VRID: 1}))
	l.awaitOutput("incidents", "moved")

	m.checkLogins(false)
	routes := m.call("ec2", "DescribeRouteTables&RouteTableId.1=%s", table)
	if strings.Count(routes, ours) != len(destinations) || strings.Contains(routes, theirs) {
		t.Errorf("want %d routes to %s: %s", len(destinations), ours, routes)
	}
	if eni := m.call("ec2", "DescribeNetworkInterfaces&NetworkInterfaceId.1=%s", ours); !strings.Contains(eni, "10.0.2.100") {
		t.Errorf("the address is missing: %s", eni)
	}
	if got := element(m.call("ec2", "DescribeAddresses"), "networkInterfaceId"); got != ours {
		t.Errorf("the Elastic IP is at %q", got)
	}
}
