// Package notify tells webhooks of incidents, jobs, failovers and handovers. Nothing waits for it.
package notify

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

const (
	// These are per webhook. Beyond either the oldest event goes, since the newest says how things stand.
	maxQueued      = 1000
	maxQueuedBytes = 2 << 20
	// maxAge is when an event is no longer worth another try.
	maxAge       = time.Hour
	firstBackoff = time.Second
	mostBackoff  = time.Minute
)

// Webhook is one receiver. Only its Name may be shown: any part of the URL can be a secret.
type Webhook struct {
	Name   string
	URL    string
	Secret string      // signs each request, unless empty
	TLS    *tls.Config // nil trusts the system's authorities
	Kinds  []Kind      // all if empty
}

func (w Webhook) wants(kind Kind) bool { return len(w.Kinds) == 0 || slices.Contains(w.Kinds, kind) }

// Notifier has a queue and a goroutine for each webhook, so one that is down delays no other.
type Notifier struct {
	node      string
	dryRun    bool
	log       *slog.Logger
	results   *prometheus.CounterVec
	transport func(Webhook) http.RoundTripper

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex // guards the queues and their fields, and is never held across I/O
	queues []*queue
}

type queue struct {
	name string
	wake chan struct{}
	stop context.CancelFunc

	hook    Webhook
	waiting []message
	size    int   // of the waiting bodies
	failure error // of the latest try
}

func (q *queue) pop() message {
	m := q.waiting[0]
	q.waiting[0] = message{} // or the array would keep the body
	q.waiting, q.size = q.waiting[1:], q.size-len(m.body)
	return m
}

type message struct {
	id     string
	body   []byte
	queued time.Time
}

// New returns a notifier with no webhooks.
func New(node string, dryRun bool, log *slog.Logger) *Notifier {
	n := &Notifier{node: node, dryRun: dryRun, log: log, transport: newTransport, results: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "lifeboat_webhook_events_total", Help: "Notifications that were sent, and that were dropped unsent."}, []string{"webhook", "result"})}
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n
}

// Use replaces the webhooks. One that keeps its name keeps its queue, so a corrected URL gets what was missed.
func (n *Notifier) Use(hooks []Webhook) {
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.queues
	n.queues = nil
	for _, hook := range hooks {
		var q *queue
		if i := slices.IndexFunc(old, func(q *queue) bool { return q.name == hook.Name }); i >= 0 {
			q = old[i]
			old = slices.Delete(old, i, i+1)
		} else {
			ctx, stop := context.WithCancel(n.ctx)
			q = &queue{name: hook.Name, wake: make(chan struct{}, 1), stop: stop}
			n.results.WithLabelValues(q.name, "sent")
			n.results.WithLabelValues(q.name, "dropped")
			n.running.Go(func() { n.deliver(ctx, q) })
		}
		q.hook = hook
		n.queues = append(n.queues, q)
	}
	for _, q := range old {
		q.stop()
	}
}

// Close drops what has not been sent.
func (n *Notifier) Close() error {
	n.stop()
	n.running.Wait()
	return nil
}

// Collector counts the notifications.
func (n *Notifier) Collector() prometheus.Collector { return n.results }

// Warnings names the webhooks whose latest try failed.
func (n *Notifier) Warnings() (all []reason.Reason) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, q := range n.queues {
		if q.failure != nil {
			all = append(all, reason.New("webhook-failing", "webhook %s is not getting notifications: %v", q.name, q.failure).
				Fix("check the receiver, or correct the entry under webhooks and send SIGHUP"))
		}
	}
	return all
}

func (n *Notifier) wants(kind Kind) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.ContainsFunc(n.queues, func(q *queue) bool { return q.hook.wants(kind) })
}

func (n *Notifier) send(e Event) {
	if !n.wants(e.Kind) {
		return
	}
	e.At, e.Node, e.DryRun = e.At.UTC(), n.node, n.dryRun
	e.Text = e.line()
	body, _ := json.Marshal(e) // text and a time always encode
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, q := range n.queues {
		if !q.hook.wants(e.Kind) {
			continue
		}
		q.waiting, q.size = append(q.waiting, message{e.ID, body, time.Now()}), q.size+len(body)
		for len(q.waiting) > maxQueued || q.size > maxQueuedBytes && len(q.waiting) > 1 {
			q.pop()
			n.results.WithLabelValues(q.name, "dropped").Inc()
		}
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
}

func (n *Notifier) deliver(ctx context.Context, q *queue) {
	for ctx.Err() == nil {
		if m, ok := n.next(q); ok {
			n.results.WithLabelValues(q.name, n.insist(ctx, q, m)).Inc()
			continue
		}
		select {
		case <-q.wake:
		case <-ctx.Done():
		}
	}
}

func (n *Notifier) next(q *queue) (m message, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if ok = len(q.waiting) > 0; ok {
		m = q.pop()
	}
	return m, ok
}

// insist tries one message until it is sent or dropped, which keeps the messages in order.
func (n *Notifier) insist(ctx context.Context, q *queue, m message) (result string) {
	for failures := 0; time.Since(m.queued) < maxAge; failures++ {
		n.mu.Lock()
		hook := q.hook
		n.mu.Unlock()
		again, err := post(ctx, n.transport(hook), hook, m.body)
		if ctx.Err() != nil {
			break
		}
		n.note(q, err)
		if err == nil {
			return "sent"
		}
		if !again {
			break
		}
		when.Sleep(ctx, when.Doubled(firstBackoff, failures, mostBackoff))
	}
	n.log.Warn("a notification was dropped", "webhook", q.name, "event", m.id)
	return "dropped"
}

func (n *Notifier) note(q *queue, err error) {
	n.mu.Lock()
	was := q.failure
	q.failure = err
	n.mu.Unlock()
	if err != nil && was == nil {
		n.log.Warn("a webhook fails", "webhook", q.name, "error", err)
	} else if err == nil && was != nil {
		n.log.Info("a webhook works again", "webhook", q.name)
	}
}
