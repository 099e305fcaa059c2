package config

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/fence/dial"
	"lifeboat/internal/notify"
)

const maxWebhooks = 16

// Webhook is a receiver of notifications.
type Webhook struct {
	Name       string
	URL        Secret
	URLFile    string
	SecretFile string
	CAFile     string
	Events     []string // all if empty
}

func (d *decoder) webhooks(v value) (hooks []Webhook) {
	for i, item := range d.items(v) {
		var w Webhook
		item.key = webhookKey(i)
		d.origins[item.key] = origin{item.key, item.line}
		d.section(item, fields{
			"name":        d.text(&w.Name),
			"url":         d.secret(&w.URL),
			"url_file":    d.path(&w.URLFile),
			"secret_file": d.path(&w.SecretFile),
			"ca_file":     d.path(&w.CAFile),
			"events":      d.texts(&w.Events),
		})
		hooks = append(hooks, w)
	}
	return hooks
}

func webhookKey(i int) string { return fmt.Sprintf("webhooks[%d]", i) }

// Receivers reads the webhooks' files. No problem quotes any part of a URL.
func (c Config) Receivers() (hooks []notify.Webhook, _ Problems) {
	var b builder
	if len(c.Webhooks) > maxWebhooks {
		b.add("webhooks", fmt.Sprintf("has more than %d entries", maxWebhooks), "let one receiver pass the events on")
		return nil, b.Problems
	}
	for i, w := range c.Webhooks {
		key := webhookKey(i)
		hook := notify.Webhook{Name: cmp.Or(w.Name, key), URL: b.webhookURL(key, w)}
		if slices.ContainsFunc(hooks, func(other notify.Webhook) bool { return other.Name == hook.Name }) {
			b.add(key+".name", "is also that of an earlier webhook", "give each its own")
		}
		if w.SecretFile != "" {
			hook.Secret = b.secretLine(key+".secret_file", w.SecretFile, "secret")
		}
		if w.CAFile != "" {
			hook.TLS = b.tls(key, tlsFiles{ca: w.CAFile})
		}
		for _, event := range w.Events {
			kind := notify.Kind(fold(event))
			if hook.Kinds = append(hook.Kinds, kind); !slices.Contains(notify.Kinds, kind) {
				b.add(key+".events", "has a kind of event that does not exist", "list any of incident, job, failover and handover")
			}
		}
		hooks = append(hooks, hook)
	}
	return hooks, b.Problems
}

func (b *builder) webhookURL(key string, w Webhook) string {
	text := string(w.URL)
	switch {
	case (text == "") == (w.URLFile == ""):
		b.add(key, "needs either url or url_file", "set one of the two")
		return ""
	case text != "":
		key += ".url"
	default:
		key += ".url_file"
		if text = b.secretLine(key, w.URLFile, "URL"); text == unread {
			return ""
		}
	}
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		b.add(key, "is not a web address", "write https://HOST/PATH")
		return ""
	case dial.Check(u.Hostname()) != nil:
		b.add(key, "is link-local, a cloud's metadata service or not one machine's address", "give the receiver's own routable address")
	case u.Scheme == "http" && w.CAFile != "":
		b.add(key, "is http, so ca_file would count for nothing", "write https, or remove ca_file")
	}
	return u.String()
}

// webhooksSection gives a URL's place to a file, as Marshal does for a password.
func webhooksSection(hooks []Webhook) pairs {
	if len(hooks) == 0 {
		return nil
	}
	all := &yaml.Node{Kind: yaml.SequenceNode}
	for i, w := range hooks {
		entry := differ(pairs{
			{"name", optional(w.Name)},
			{"url_file", text(cmp.Or(w.URLFile, fmt.Sprintf("webhook-%d.url", i)))},
			{"secret_file", optional(w.SecretFile)},
			{"ca_file", optional(w.CAFile)},
			{"events", list(w.Events)},
		}, pairs{{"events", list([]string{})}})
		all.Content = append(all.Content, entry.node())
	}
	return pairs{{"webhooks", all}}
}
