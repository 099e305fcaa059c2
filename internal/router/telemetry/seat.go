package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"lifeboat/internal/router"
)

// maxStreams bounds both the router's subscriptions and the streams that have said nothing of VRRP.
const maxStreams = 8

var (
	errReplaced = errors.New("the router opened a new stream")
	errCrowded  = fmt.Errorf("more than %d streams are open; set router.allowed_peers", maxStreams)
)

// stream is one MdtDialout call.
type stream struct {
	source router.Source
	addr   netip.Addr
	number uint64 // in order of arrival
	// ctx ends with the reason, and then the stream's read fails.
	ctx context.Context
	end context.CancelCauseFunc
	// From its first message on VRRP.
	node, subscription string
}

// seat lets one router speak at a time, on one stream for each subscription. A stream
// asks for it with its first message on VRRP, so a connection alone unseats nobody.
type seat struct {
	sink router.Sink

	mu       sync.Mutex
	arrivals uint64
	standing []*stream // the oldest first
	seated   []*stream
	vacated  chan struct{}
}

func newSeat(sink router.Sink) *seat { return &seat{sink: sink, vacated: make(chan struct{})} }

// arrive makes room, so that strays cannot keep the router out.
func (s *seat) arrive(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arrivals++
	st.number = s.arrivals
	if s.standing = append(s.standing, st); len(s.standing) > maxStreams {
		s.evict(s.standing[0], errCrowded)
	}
}

func (s *seat) leave(st *stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.evict(st, nil)
}

func (s *seat) evict(st *stream, why error) {
	st.end(why)
	s.standing = slices.DeleteFunc(s.standing, func(other *stream) bool { return other == st })
	if i := slices.Index(s.seated, st); i >= 0 {
		s.seated = slices.Delete(s.seated, i, i+1)
		s.sink.Lost(&st.source)
		close(s.vacated)
		s.vacated = make(chan struct{})
	}
}

// speak passes on a message's reports. A stream that is not from the seated router first
// waits as long as a frozen one takes to be noticed: the router may have a new address.
func (s *seat) speak(st *stream, m message) error {
	var patience <-chan time.Time
	for {
		vacated, refusal := s.try(st, m)
		if vacated == nil {
			return refusal
		}
		if patience == nil {
			patience = time.After(FrozenAfter)
		}
		select {
		case <-vacated:
		case <-st.ctx.Done():
		case <-patience:
			return refusal
		}
	}
}

// occupied is the error of a stream that was turned away.
type occupied struct{ by string }

func (o occupied) Error() string {
	return o.by + " is already reporting; each router needs a Lifeboat of its own, so correct the other's telemetry destination"
}

func (s *seat) try(st *stream, m message) (vacated <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st.ctx.Err() != nil {
		return nil, context.Cause(st.ctx)
	}
	if !slices.Contains(s.seated, st) {
		st.node, st.subscription = m.node, m.subscription
		// Neither will do alone: routers share the default name, and a proxy's address.
		if len(s.seated) > 0 && (s.seated[0].addr != st.addr || s.seated[0].node != st.node) {
			return s.vacated, occupied{s.seated[0].source.Name}
		}
		if i := slices.IndexFunc(s.seated, func(old *stream) bool { return old.subscription == st.subscription }); i >= 0 {
			if s.seated[i].number > st.number {
				return nil, errReplaced
			}
			s.evict(s.seated[i], errReplaced)
		} else if len(s.seated) == maxStreams {
			return nil, errCrowded
		}
		s.standing = slices.DeleteFunc(s.standing, func(other *stream) bool { return other == st })
		s.seated = append(s.seated, st)
	}
	s.sink.Report(&st.source, m.reports)
	return nil, nil
}
