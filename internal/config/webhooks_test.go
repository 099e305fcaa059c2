package config

import (
	"strings"
	"testing"
)

func TestWebhookProblemsNeverQuoteTheURL(t *testing.T) {
	for entries, want := range map[string]string{
		`{url_file: url}`: "",
		`{name: a, url_file: url, secret_file: url, events: [Incident, job]}, {url_file: url, events: failover}`: "",
		`{name: a}`: "needs either url or url_file",
		`{url: "https://127.0.0.1/hunter2", url_file: url}`:     "needs either url or url_file",
		`{url: "127.0.0.1/hunter2"}`:                            "webhooks[0].url: is not a web address",
		`{url: "https://127.0.0.1:hunter2/"}`:                   "is not a web address",
		`{url_file: gone}`:                                      "webhooks[0].url_file: cannot read",
		`{url_file: url, secret_file: gone}`:                    "webhooks[0].secret_file: cannot read",
		`{url_file: url, events: [incidents]}`:                  "list any of incident",
		`{url_file: url, name: a}, {url_file: url, name: a}`:    "webhooks[1].name: is also that of an earlier",
		strings.Repeat(`{url_file: url}, `, maxWebhooks) + `{}`: "more than 16",
	} {
		dir := t.TempDir()
		write(t, dir, "url", "\uFEFFhttps://127.0.0.1/hunter2\r\n")
		wantVerdict(t, dir, "compute:\nwebhooks: ["+entries+"]", want)
	}
}

func TestMarshalLeavesAWebhooksURLOut(t *testing.T) {
	if text := string(Marshal(Config{Webhooks: []Webhook{{URL: "https://127.0.0.1/hunter2"}}})); strings.Contains(text, "hunter") || !strings.Contains(text, "url_file") {
		t.Error(text)
	}
}
