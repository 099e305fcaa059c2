//go:build e2e && linux

package charts

import (
	"fmt"
	"strings"
	"testing"
)

func render(t *testing.T, values string) (string, error) {
	return cluster{}.tryHelm(t, values, "template", "prod", lifeboatChart, "-n", "ha", "-f", exampleValues)
}

func withConfig(text string) string { return fmt.Sprintf("config: %q\n", text) }

func TestUnsafeValuesAreRefused(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		withConfig("compute:\nSTORE: File:///var/lib/lifeboat") + "replicas: '3'": {"would fence and move by itself", "set replicas to 1", "would be lost with its pod"},
		withConfig("router: {}\nprovision: {}\nsocket: /s\nreplicas: {advertise: a}") + "storeClaim: c\ncloudsSecret: ''\nimage: {repository: ''}": {
			"no compute section", "xrd-ha-app", "deploy/metal3", "socket in config", "one address", "storeClaim is set", "cloudsSecret is empty", "image.repository is empty"},
		withConfig("compute:\nfence_defaults: {Password: 0123, ca_file: ca.pem}\nfencing: {a: [[{token: t, key_file: /secrets/other/key}]]}\nwebhooks: [{url: 'https://u:p@h'}]"): {
			"secret under password", "secret under token", "URL with a password", "the file ca.pem", "the file /secrets/other/key"},
		withConfig("compute:\nfence_defaults: {agent: bmh, namespace: m}\nfencing: {a: [b, [{name: a}]]}"): {"set rbac.bareMetalHosts"},
		withConfig("compute:\nmetrics: 127.0.0.1:9750"):                                                    {"nothing outside the pod could reach"},
		withConfig("compute:\nWebhooks: [{URL: 'https://h/hooks/key'}]"):                                   {"a webhook's url", "url_file"},
		withConfig("{compute: {}}"):                                                                        {"with no braces"},
		withConfig("compute: [}"):                                                                          {"not a YAML map"},
		"config: {compute: {}}":                                                                            {"write `config: |`"},
		"{replica: 3, rbac: {baremetalHosts: true}, resources: {limit: {}}}":                               {"replica", "baremetalHosts", "limit"},
	} {
		_, err := render(t, values)
		wantError(t, err, want...)
	}
}

func TestConfigStaysAsTyped(t *testing.T) {
	t.Parallel()
	const typed = "\uFEFF---\r\n# {{ no template }}\r\nCompute:\r\n  kdump:\r\nMetrics: ':9000'\r\nfencing: {token: {password: '', options: {plug: 010}}} # no end of line"
	out, err := render(t, withConfig(typed))
	must(t, err)
	var got string
	for _, object := range documents[struct{ Data map[string]string }](t, out) {
		got += object.Data["lifeboat.yaml"]
	}
	if want := typed + "\nsocket: \"/run/lifeboat/lifeboat.sock\"\nstore: \"kubernetes://ha/lifeboat-prod\"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if !strings.Contains(out, "containerPort: 9000") || strings.Contains(out, "baremetalhosts") {
		t.Errorf("the port is not the config's, or Metal3's hosts are granted unasked:\n%s", out)
	}
}
