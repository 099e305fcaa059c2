package instanceha

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lifeboat/internal/kube"
	"lifeboat/internal/reason"
)

const (
	maxQueued   = 1024
	pingTimeout = 5 * time.Second
	// flushWait is how long queued events may hold up a stop.
	flushWait = 2 * time.Second
)

type kubeAPI interface {
	Ping(ctx context.Context) error
	CreateEvent(ctx context.Context, e kube.Event) error
}

// cluster is the Kubernetes that the process runs in. Without an api it holds nothing and sends nothing.
type cluster struct {
	api kubeAPI
	log *slog.Logger
	// about is what every event has in common. Without a name there are none.
	about kube.Event

	queue       chan kube.Event
	overflowing atomic.Bool
	unreachable atomic.Pointer[reason.Reason]
}

func newCluster(src Source, log *slog.Logger) *cluster {
	c := &cluster{log: log, queue: make(chan kube.Event, maxQueued)}
	account, inPod := kube.InCluster(src.Getenv)
	if !inPod {
		return c
	}
	client, err := kube.New(account)
	if err != nil {
		log.Warn("the Kubernetes API is not checked, and gets no events", "error", err)
		return c
	}
	namespace, _ := readSecret(filepath.Join(filepath.Dir(account.TokenFile), "namespace"))
	c.api, c.about = client, kube.Event{
		APIVersion: "instanceha.openstack.org/v1beta1", Kind: "InstanceHa", Component: "instanceha",
		Namespace: src.variable("POD_NAMESPACE", namespace), Name: src.variable("INSTANCEHA_CR_NAME", ""), Instance: src.variable("POD_NAME", "instanceha"),
	}
	return c
}

// send queues an event, or drops it: a recovery never waits for Kubernetes.
func (c *cluster) send(n notice) {
	e := c.about
	if e.Name == "" {
		return
	}
	e.Type, e.Reason, e.Message, e.At = "Normal", n.reason, "["+n.subject+"] "+n.text, time.Now()
	if n.warning {
		e.Type = "Warning"
	}
	select {
	case c.queue <- e:
	default:
		if !c.overflowing.Swap(true) {
			c.log.Warn("Kubernetes takes events too slowly, so some are dropped; `lifeboat incidents` has every step")
		}
	}
}

// deliver tries each event once.
func (c *cluster) deliver(ctx context.Context) {
	sending, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() {
		select {
		case <-sending.Done():
		case <-time.After(flushWait):
			giveUp()
		}
	})()
	for failing := false; sending.Err() == nil && (ctx.Err() == nil || len(c.queue) > 0); {
		select {
		case <-ctx.Done():
		case e := <-c.queue:
			err := c.api.CreateEvent(sending, e)
			if err != nil && !failing {
				c.log.Warn("Kubernetes events are dropped until one is accepted; recovery goes on", "error", err)
			}
			if failing = err != nil; len(c.queue) == 0 {
				c.overflowing.Store(false)
			}
		}
	}
}

// check takes a silent API as a sign that this pod, and not a host, has been cut off.
func (c *cluster) check(ctx context.Context, interval time.Duration, reachable prometheus.Gauge) {
	failures := 0
	every(ctx, interval, func() {
		ping, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		err := c.api.Ping(ping)
		if failures++; err == nil {
			failures = 0
			c.unreachable.Store(nil)
			reachable.Set(1)
		} else if failures >= failuresToDoubt {
			c.unreachable.Store(new(reason.New("kubernetes-unreachable", "the Kubernetes API has failed %d checks or more, so this pod may be the one cut off: %v", failuresToDoubt, err).
				Fix("check the pod's network; if a host is really dead, run `lifeboat host recover HOST`")))
			reachable.Set(0)
		}
	})
}

func (c *cluster) hold() reason.Reason {
	if why := c.unreachable.Load(); why != nil {
		return *why
	}
	return reason.Reason{}
}
