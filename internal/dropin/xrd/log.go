package xrd

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
)

// The names of xrd-ha-app's loggers.
const (
	fromMain      = "__main__"
	fromAWS       = "ha_app.aws"
	fromTelemetry = "ha_app.telem"
)

// logger writes xrd-ha-app's format, and for events the phrases that its users search for.
type logger struct {
	out *output
	// types names each session's action.
	types map[router.SessionID]string
	attrs []slog.Attr
}

type output struct {
	sync.Mutex
	io.Writer
}

func newLogger(w io.Writer) logger {
	return logger{out: &output{Writer: w}, types: map[router.SessionID]string{}}
}

func (l logger) line(level slog.Level, from, format string, args ...any) {
	text := strings.NewReplacer("\n", " ", "\r", " ").Replace(fmt.Sprintf(format, args...))
	l.out.Lock()
	defer l.out.Unlock()
	fmt.Fprintf(l.out, "%5s (t=%2d)[%-13s] - %s\n", level, os.Getpid(), from, text)
}

func (logger) Enabled(context.Context, slog.Level) bool { return true }

func (l logger) WithGroup(string) slog.Handler { return l }

func (l logger) WithAttrs(attrs []slog.Attr) slog.Handler {
	l.attrs = slices.Concat(l.attrs, attrs)
	return l
}

func (l logger) Handle(ctx context.Context, r slog.Record) error {
	if e, ok := router.Logged(ctx); ok {
		l.event(e)
		return nil
	}
	words := []string{r.Message}
	r.AddAttrs(l.attrs...)
	for a := range r.Attrs {
		words = append(words, a.String())
	}
	l.line(r.Level, "lifeboat", "%s", strings.Join(words, " "))
	return nil
}

func name(id router.SessionID) string {
	if id.IPv6 {
		return fmt.Sprintf("<xr_interface=%s,vrid=%d,ipv6>", id.Interface, id.VRID)
	}
	return fmt.Sprintf("<xr_interface=%s,vrid=%d>", id.Interface, id.VRID)
}

func activity(s router.State) string {
	if s == router.Master {
		return "ACTIVE"
	}
	return "INACTIVE"
}

func (l logger) register(groups []router.Group) {
	if len(groups) == 0 {
		l.line(slog.LevelWarn, fromMain, "No registered actions found!")
	}
	for _, g := range groups {
		l.types[g.Session] = typeRoute
		if _, ok := g.Actions[0].(aws.VIP); ok {
			l.types[g.Session] = typeVIP
		}
		l.line(slog.LevelInfo, fromMain, "Registered action '%s' on %s", l.types[g.Session], name(g.Session))
	}
}

func (l logger) event(e router.Event) {
	session := name(e.Session)
	switch {
	case e.Kind == router.Listening:
		_, port, _ := net.SplitHostPort(e.Text)
		l.line(slog.LevelInfo, fromTelemetry, "Listening on port %s...", port)
	case e.Kind == router.Connected:
		l.line(slog.LevelInfo, fromTelemetry, "Connection established with gRPC peer: %s", e.Text)
	case e.Kind == router.Disconnected && e.Err == nil:
		l.line(slog.LevelInfo, fromTelemetry, "Connection closed by gRPC peer %s", e.Text)
	case e.Kind == router.Disconnected:
		l.line(slog.LevelInfo, fromTelemetry, "Connection lost with gRPC peer %s: %v", e.Text, e.Err)
	case e.Kind == router.Refused:
		l.line(slog.LevelWarn, fromTelemetry, "Connection refused to gRPC peer %s: %v", e.Text, e.Err)
	case e.Kind == router.OtherPath:
		l.line(slog.LevelWarn, fromTelemetry, "Received unexpected telemetry message: %v", e.Err)
	case e.Kind == router.Skipped:
		l.line(slog.LevelWarn, fromTelemetry, "Ignoring bad message from %s: %v", e.Text, e.Err)
	case e.Kind == router.Unlisted:
		l.line(slog.LevelDebug, fromMain, "Ignoring event for unregistered session %s", session)
	case e.Kind == router.Changed:
		l.line(slog.LevelDebug, fromMain, "Got %s for %s, previously %s", activity(e.State), session, activity(e.Was))
		if e.State == router.Master {
			l.line(slog.LevelInfo, fromMain, "Go active on %s with %s", session, l.types[e.Session])
		}
	case e.Kind == router.Sent:
		l.sent(e.Action)
	case e.Kind == router.WriteFailed:
		l.line(slog.LevelError, fromMain, "Hit exception when performing %s action on %s: %v", l.types[e.Session], session, e.Err)
	case e.Kind == router.ReadFailed:
		l.line(slog.LevelError, fromMain, "Hit an error trying to perform consistency check: %v", e.Err)
	case e.Kind == router.Closed && (e.Outcome == router.Moved || e.Outcome == router.Unchanged):
		l.line(slog.LevelInfo, fromMain, "Successful go-active on %s: %s", session, e)
	case e.Session == router.SessionID{}:
		l.line(e.Level(), "lifeboat", "%s", e)
	default:
		l.line(e.Level(), "lifeboat", "%s: %s", session, e)
	}
}

func (l logger) sent(action router.Action) {
	switch a := action.(type) {
	case aws.VIP:
		l.line(slog.LevelInfo, fromAWS, "Assigning private IPv4 address %s to device ID %d", a.Address, a.DeviceIndex)
	case aws.Route:
		l.line(slog.LevelInfo, fromAWS, "Updating route table %s with destination %s, target %s", a.Table, a.Destination, a.Target)
	}
}
