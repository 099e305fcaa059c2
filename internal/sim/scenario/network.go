package scenario

import (
	"bytes"
	"cmp"
	"context"
	"hash/fnv"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"lifeboat/internal/sim"
)

// network lies between the daemon and the cloud with its BMCs.
type network struct {
	wire http.RoundTripper

	mu sync.Mutex
	weather
}

type weather struct {
	// listing holds up the list of servers on its way there, and services the list of services on its way back.
	listing, services time.Duration
	// lossy is the percentage of requests that lose their connection, before or after they take effect.
	lossy int
	// The next write loses its answer, or arrives late, by when its sender may be dead.
	loseAnswer bool
	late       time.Duration
}

func (n *network) set(l *line) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.weather = weather{l.duration("listing", n.listing), l.duration("services", n.services), l.int("lossy", n.lossy),
		l.flag("lose-answer") || n.loseAnswer, l.duration("late", n.late)}
}

func (n *network) clear() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.weather = weather{services: n.services}
}

// meet returns what one request runs into.
func (n *network) meet(write bool) weather {
	n.mu.Lock()
	defer n.mu.Unlock()
	w := n.weather
	if write {
		n.loseAnswer, n.late = false, 0
	} else {
		w.loseAnswer, w.late = false, 0
	}
	return w
}

func hold(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}

// RoundTrip gives each request its own fixed time and luck, so that
// requests sent together fare the same in every run.
func (d *daemon) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	ctx, path, network := req.Context(), req.URL.Path, &d.run.network
	sum := fnv.New32a()
	_, _ = io.WriteString(sum, req.Method+req.URL.String())
	time.Sleep(10*time.Millisecond + time.Duration(sum.Sum32()%10_000_000))
	write := req.Method != http.MethodGet && !strings.HasSuffix(path, "/auth/tokens")
	w := network.meet(write)
	if w.lossy > 0 {
		_, _ = io.WriteString(sum, strconv.FormatInt(time.Now().UnixNano(), 10))
		switch luck := int(sum.Sum32() % 200); {
		case luck < w.lossy:
			return nil, io.ErrUnexpectedEOF
		case luck < 2*w.lossy:
			w.loseAnswer = true
		}
	}
	if strings.HasSuffix(path, "/servers/detail") {
		hold(ctx, w.listing)
	}
	if write {
		resp, err = d.write(req, w.late)
	} else {
		resp, err = network.wire.RoundTrip(req)
	}
	if strings.HasSuffix(path, "/os-services") {
		hold(ctx, w.services)
	}
	if err == nil && w.loseAnswer {
		return nil, cmp.Or(resp.Body.Close(), io.ErrUnexpectedEOF)
	}
	return resp, err
}

func (d *daemon) write(req *http.Request, late time.Duration) (resp *http.Response, err error) {
	body, err := io.ReadAll(cmp.Or[io.Reader](req.Body, http.NoBody))
	if err != nil {
		return nil, err
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	if bytes.Contains(body, []byte(`"evacuate"`)) {
		if text := d.run.beforeEvacuate.Swap(nil); text != nil {
			d.run.play(&line{text: *text})
		}
	}
	req = req.WithContext(sim.Late(req.Context(), late))
	if killed := d.effect(func() { resp, err = d.run.network.wire.RoundTrip(req) }); killed != nil { //nolint:bodyclose // returned below, and in memory
		return nil, killed
	}
	return resp, err
}
