//go:build e2e && linux

package charts

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/telemetry/xrtest"
)

const xrdValues = "testdata/xrd-values.yaml"

// xrdChart is the chart after `helm dependency update`, with a stand-in for Cisco's.
func xrdChart(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("../../deploy/helm/xrd-ha-app")))
	must(t, errors.Join(os.RemoveAll(dir+"/charts"), os.CopyFS(dir+"/charts/xrd-vrouter", os.DirFS("testdata/xrd-vrouter"))))
	return dir
}

func testXRd(t *testing.T, c cluster) {
	const name, objects, vip = "xrd-ha-app-left", "/api/v1/namespaces/xrd", "10.0.2.100"
	chart := xrdChart(t)
	c.restricted(t, "xrd")
	c.helm(t, "", "install", "left", chart, "-n", "xrd", "-f", xrdValues)
	ec2 := ec2test.New(ec2test.Options{})
	ec2.Give(vip, ec2test.InterfaceB)
	cloud := httptest.NewServer(ec2)
	t.Cleanup(cloud.Close)
	p := c.run(t, placement{namespace: "xrd", deployment: name, node: "left", ip: "127.0.0.1", entrypoint: []string{"as", "xrd-ha-app"}, env: ec2test.Environment(cloud.URL)})

	service := get[struct {
		Metadata metadata
		Spec     struct {
			Selector map[string]string
			Ports    []struct{ Port, TargetPort int }
		}
	}](t, c, objects+"/services/"+name)
	routerPod := get[struct{ Metadata metadata }](t, c, objects+"/configmaps/left-xrd").Metadata
	if !selects(service.Spec.Selector, p.Metadata) || selects(service.Spec.Selector, routerPod) {
		t.Errorf("%v must select %v and not %v", service.Spec.Selector, p.Metadata.Labels, routerPod.Labels)
	}
	if service.Metadata.Annotations["note"] != "telemetry" || service.Metadata.Labels["team"] != "edge" || service.Spec.Ports[0].Port != 57400 {
		t.Errorf("the Service is %+v", service)
	}
	if account := get[struct{ Metadata metadata }](t, c, objects+"/serviceaccounts/"+p.Spec.ServiceAccountName); account.Metadata.Annotations["eks.amazonaws.com/role-arn"] == "" {
		t.Errorf("the account is %+v", account)
	}

	xr, err := xrtest.Dial(t.Context(), fmt.Sprint(p.ip, ":", service.Spec.Ports[0].TargetPort), "xr")
	must(t, err)
	defer xr.Close()
	must(t, xr.Report(router.Master, router.SessionID{Interface: "HundredGigE0/0/0/1", VRID: 7}))
	p.awaitOutput(t, "moved", "incidents")
	if holder := ec2.Holder(vip); holder != ec2test.InterfaceA {
		t.Errorf("%s is on %s", vip, holder)
	}

	// The config's text stays the same, and what it expands to changes.
	c.helm(t, "global: {vrid: 8}", "upgrade", "left", chart, "-n", "xrd", "-f", xrdValues)
	next, err := c.admit(t, "xrd", name)
	must(t, err)
	if next.Metadata.Annotations["config-checksum"] == p.Metadata.Annotations["config-checksum"] {
		t.Error("a new config leaves the pod as it is")
	}
	c.helm(t, "", "uninstall", "left", "-n", "xrd")
	_, err = c.Try(http.MethodGet, objects+"/services/"+name, "")
	wantError(t, err, "404")
}

func TestXRdValues(t *testing.T) {
	t.Parallel()
	chart := xrdChart(t)
	render := func(values string) (string, error) {
		return cluster{}.tryHelm(t, values, "template", "left", chart, "--set", "haApp.image.repository=app")
	}
	for values, want := range map[string]string{
		`haApp: {name: ha}`:                         `name: "ha-left"`,
		`haApp: {name: "ha-{{ .Release.Name }}-x"}`: `name: "ha-left-x"`,
		`haApp: {config: "{global: {port: 5000}, groups: []}", service: {targetPort: "5000"}}`: "targetPort: 5000",
		// xrd-ha-app's own values file, as people copy it, has null for most keys.
		`{global: {labels: null, image: {pullSecrets: null}}, haApp: {name: null, image: {pullSecrets: null}, resources: null, containerSecurityContext: {main: null},
  nodeSelector: null, tolerations: null, annotations: null, labels: null, affinity: null, service: {clusterIP: null, annotations: null},
  serviceAccount: {annotations: null}}}`: `name: "xrd-ha-app-left"`,
	} {
		if out, err := render(values); err != nil || !strings.Contains(out, want) {
			t.Errorf("%s gave %v, or lacks %s:\n%s", values, err, want, out)
		}
	}
	for values, want := range map[string]string{
		`haApp: {servce: {}}`: "servce",
		`haApp: {config: "{global: {port: 5000}, groups: []}"}`: "set haApp.service.targetPort",
	} {
		_, err := render(values)
		wantError(t, err, want)
	}
}
