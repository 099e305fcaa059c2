package scenario

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

// transcript is the daemon's log, cut down to codes and set among the script's acts.
type transcript struct {
	start   time.Time
	mu      sync.Mutex
	entries []logged
}

type logged struct {
	second  int
	subject string // a host, or empty for the whole cloud
	what    string
	servers []string
	texts   []string
}

func (t *transcript) Enabled(context.Context, slog.Level) bool { return true }
func (t *transcript) WithAttrs([]slog.Attr) slog.Handler       { return t }
func (t *transcript) WithGroup(string) slog.Handler            { return t }

func (t *transcript) Handle(_ context.Context, r slog.Record) error {
	attr := map[string]string{}
	r.Attrs(func(a slog.Attr) bool {
		attr[a.Key] = a.Value.String()
		return true
	})
	what := cmp.Or(attr["status"], attr["phase"], attr["state"]) + " " + attr["code"]
	if attr["job"] != "" && attr["host"] == "" {
		what = "job " + attr["code"]
	} else if attr["host"] == "" || attr["code"] == "" {
		what, _, _ = strings.Cut(strings.ReplaceAll(r.Message, ";", ":"), ":")
		what += " " + attr["code"]
	}
	t.add(attr["host"], strings.TrimSpace(what), attr["name"], r.Message+" | "+attr["remedy"])
	return nil
}

// add folds servers that do the same thing in the same second into one line.
func (t *transcript) add(subject, what, server, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	second := int(time.Since(t.start) / time.Second)
	for i := len(t.entries) - 1; server != "" && i >= 0 && t.entries[i].second == second; i-- {
		if e := &t.entries[i]; e.subject == subject && e.what == what && len(e.servers) > 0 {
			e.servers, e.texts = append(e.servers, server), append(e.texts, text)
			return
		}
	}
	e := logged{second: second, subject: subject, what: what, texts: []string{text}}
	if server != "" {
		e.servers = []string{server}
	}
	t.entries = append(t.entries, e)
}

// render writes one line for each entry, with the sentences too if verbose.
func (t *transcript) render(verbose bool) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var out strings.Builder
	for _, e := range t.entries {
		text := fmt.Sprintf("%4ds %-3s %s", e.second, e.subject, e.what)
		if len(e.servers) > 4 {
			text += fmt.Sprintf(": %d servers", len(e.servers))
		} else if len(e.servers) > 0 {
			text += ": " + strings.Join(slices.Sorted(slices.Values(e.servers)), " ")
		}
		if verbose && e.texts[0] != "" {
			text += "\t(" + strings.TrimSuffix(e.texts[0], " | ") + ")"
		}
		out.WriteString(text + "\n")
	}
	return out.String()
}
