package xrd

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"lifeboat/internal/config"
	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/routertest"
	"lifeboat/internal/router/telemetry/xrtest"
)

const sample = `global:
  port: 50052
  consistency_check_interval_seconds: 7
groups:
- xr_interface: HundredGigE0/0/0/1
  vrid: 1
  action: {type: aws_activate_vip, device_index: 1, vip: 10.0.2.100}
- xr_interface: HundredGigE0/0/0/2
  vrid: 2
  action:
    type: aws_update_route_table
    route_table_id: rtb-01
    destination: 192.0.2.0/24
    target_network_interface: eni-0a1
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestLoad(t *testing.T) {
	const plain = ":50052 7s [{HundredGigE0/0/0/1:1 [10.0.2.100 to device 1]} {HundredGigE0/0/0/2:2 [192.0.2.0/24 in rtb-01 to eni-0a1]}]"
	for _, tt := range [][3]string{
		{"", "", plain},
		{"\n", "\r\n\r\n", plain},
		{"vrid: 1", "vrid: 9\n  vrid: 1", plain},
		{"global:", "global:\n  aws:", plain},
		{"global:", "global:\n  aws: {ec2_private_endpoint_url: null}", plain},
		{"10.0.2.100", "167772772", plain},
		{"/24", "/255.255.255.0", plain},
		{"/24", "/0.0.0.255", plain},
		{"192.0.2.0/24", "0.0.0.0/0.0.0.0", "[0.0.0.0/0 in"},
		{"/24", "", "192.0.2.0/32"},
		{"vrid: 1", "vrid: 010", "0/1:8 "},
		{"vrid: 1", "vrid: 0x1_0", "0/1:16 "},
		{sample, "groups: []", ":50051 10s []"},

		{sample, "", ":1: groups: is missing"},
		{sample, "groups:", ":1: groups: must be a list"},
		{sample, "global:\ngroups: []", "global: must hold keys"},
		{sample, "[", "not valid YAML"},
		{"port", "Port", ":2: global.Port: unknown key"},
		{"50052", "80", ":2: global.port: is not a valid number"},
		{"50052", `"50052"`, "without quotes"},
		{"seconds: 7", "seconds: 1.0", ":3: global.consistency_check_interval_seconds: is not"},
		{"global:", "global:\n  aws: {ec2_private_endpoint_url: ftp://x}", "is not a URL"},
		{"vrid: 1", "vrid: true", ":6: groups[0].vrid: is not"},
		{"vrid: 1", "vrid: 08", ":6: groups[0].vrid: is not"},
		{"vrid: 1", "vrid: 256", ":6: groups[0].vrid: is not"},
		{"0/2\n  vrid: 2", "0/1\n  vrid: 1", ":8: groups[1]: repeats the session of line 5"},
		{"aws_activate_vip", "vip", "groups[0].action.type: is missing or unknown"},
		{"device_index: 1, ", "", "groups[0].action.device_index: is missing"},
		{"10.0.2.100", "10.0.2.010", "vip: is not an IPv4 address"},
		{"10.0.2.100", "'::1'", "vip: is not an IPv4 address"},
		{"2.0/24", "2.1/24", ":13: groups[1].action.destination: is not an IPv4 network"},
		{"/24", "/255.0.255.0", "is not an IPv4 network"},
		{"eni-0a1", `""`, "target_network_interface: is not a name"},
	} {
		c, err := Load(file(t, strings.ReplaceAll(sample, tt[0], tt[1])))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.Telemetry.Listen, " ", c.CheckEvery, c.Groups)
		}
		if !strings.Contains(got, tt[2]) {
			t.Errorf("with %q as %q: %s, want %q", tt[0], tt[1], got, tt[2])
		}
	}
}

func TestImportLoadsAsTheSameConfiguration(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "/state")
	path := file(t, strings.Replace(sample, "global:", "global:\n  aws: {ec2_private_endpoint_url: 'http://127.0.0.1:9'}", 1))
	want, err := Load(path)
	must(t, err)
	imported, err := Import(path)
	must(t, err)
	got, err := config.Load(file(t, imported.Config))
	if err != nil || !reflect.DeepEqual(got.Router, want) || len(imported.Warnings) > 0 {
		t.Errorf("%v from %+v", err, imported)
	}
	if imported, _ := Import(file(t, "groups: []")); len(imported.Warnings) != 1 {
		t.Errorf("a file that `lifeboat run` refuses gave %+v", imported)
	}
}

// pod runs the drop-in against an EC2 fake.
type pod struct {
	*ec2test.EC2
	t    *testing.T
	log  *os.File
	exit chan int
}

func (p *pod) logged() string {
	text, err := os.ReadFile(p.log.Name())
	must(p.t, err)
	return string(text)
}

func newPod(t *testing.T) *pod {
	t.Setenv("LIFEBOAT_BIND", "127.0.0.1:0")
	t.Setenv("LIFEBOAT_METRICS", "")
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	t.Cleanup(func() { log.Close() })
	return &pod{EC2: routertest.ServeEC2(t, ec2test.Options{}), t: t, log: log, exit: make(chan int, 1)}
}

// run has no socket, as in a container that is read-only.
func (p *pod) run(config string) {
	process := Process{File: file(p.t, config), Stderr: p.log}
	go func() { p.exit <- process.Run(p.t.Context()) }()
}

func (p *pod) await(pattern string) []string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	routertest.Await(p.t, "the log to match "+pattern, func() bool { return re.MatchString(p.logged()) })
	return re.FindStringSubmatch(p.logged())
}

func TestAFailoverWithTheLogThatUsersSearch(t *testing.T) {
	p := newPod(t)
	p.run(sample)
	xr, err := xrtest.Dial(t.Context(), "127.0.0.1:"+p.await(`Listening on port (\d+)\.\.\.`)[1], "xr")
	must(t, err)
	must(t, xr.Report(router.Master, router.SessionID{Interface: "HundredGigE0/0/0/1", VRID: 1}, router.SessionID{Interface: "HundredGigE0/0/0/2", VRID: 2}))
	p.await(`(?s)Successful go-active on <.*Successful go-active on <`)
	if p.Holder("10.0.2.100") != ec2test.InterfaceA || p.Holder("192.0.2.0/24") != ec2test.InterfaceA || regexp.MustCompile("WARN|ERROR").MatchString(p.logged()) {
		t.Errorf("a clean failover logged:\n%s", p.logged())
	}
	must(t, xr.Send(append(xrtest.Frame([]byte(`{"encoding_path":"other"}`)), xrtest.Frame([]byte("\xff"))...)))
	p.await(`(?i)ignoring .*message`)
	xr.Close()
	for _, phrase := range []string{
		`(?m)^ INFO \(t= ?\d+\)\[__main__     \] - Registered action 'aws_activate_vip' on <xr_interface=HundredGigE0/0/0/1,vrid=1>$`,
		`Go active on <.*vrid=2> with aws_update_route_table`, `Got ACTIVE for <.*>, previously INACTIVE`, `Got INACTIVE for <.*>, previously ACTIVE`,
		`(?i)assigning private ip`, `Updating route table rtb-01 with destination 192.0.2.0/24, target eni-0a1`,
		`Connection established with gRPC`, `Connection lost with gRPC`, ` WARN .*unexpected telemetry`,
	} {
		p.await(phrase)
	}
	must(t, syscall.Kill(os.Getpid(), syscall.SIGINT))
	if code := <-p.exit; code != 130 {
		t.Errorf("exit %d after SIGINT", code)
	}
	allowed := regexp.MustCompile(`^(Describe(Instances|NetworkInterfaces|RouteTables)|AssignPrivateIpAddresses|(Replace|Create)Route)$`)
	for _, r := range p.Requests(0) {
		if !allowed.MatchString(r.Action) {
			t.Errorf("%s is not among xrd-ha-app's permissions", r.Action)
		}
	}
}

func TestWithNoGroupsItListensAndNeverContactsAWS(t *testing.T) {
	p := newPod(t)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:9")
	p.run("groups: []")
	p.await(`(?s) WARN .*No registered actions found!.*Listening on port`)
	must(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	if code := <-p.exit; code != 143 || len(p.Requests(0)) > 0 {
		t.Errorf("exit %d after SIGTERM, and %d requests", code, len(p.Requests(0)))
	}
}

func TestStartUpErrorsExitWith2(t *testing.T) {
	for _, tt := range []struct{ old, new, variable, value, want string }{
		{old: "vrid: 1", new: "vrid: 0", want: "from 1 to 255"},
		{old: "device_index: 1", new: "device_index: 9", want: "device index 9"},
		{old: "rtb-01", new: "rtb-99", want: "rtb-99"},
		{old: "eni-0a1", new: "eni-99", want: "eni-99"},
		{variable: "AWS_EC2_METADATA_SERVICE_ENDPOINT", value: "http://127.0.0.1:9", want: "hop-limit 2"},
		{variable: "AWS_ENDPOINT_URL_EC2", value: "http://127.0.0.1:9", want: "no answer to Describe"},
		{variable: "AWS_METADATA_SERVICE_TIMEOUT", value: "soon", want: "whole number of seconds"},
		{variable: "LIFEBOAT_BIND", value: "here", want: "write IP or IP:PORT"},
	} {
		t.Run(tt.want, func(t *testing.T) {
			p := newPod(t)
			if tt.variable != "" {
				t.Setenv(tt.variable, tt.value)
			}
			p.run(strings.Replace(sample, tt.old, tt.new, 1))
			p.await(`ERROR .*Initialisation error: .*` + tt.want)
			if code := <-p.exit; code != 2 {
				t.Errorf("exit %d", code)
			}
		})
	}
}
