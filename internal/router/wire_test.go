package router_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
	"lifeboat/internal/router/aws/ec2test"
)

// oneWay is how long a request, or its answer, travels when all is well.
const oneWay = 20 * time.Millisecond

// carry takes a request that has just been sent to the cloud, where it has its effect even if
// its sender has gone. It calls answer, with a refusal or nil, unless something is lost.
func (b *boat) carry(effect func(), answer func(*ec2test.Fault)) {
	for _, r := range refusals {
		if b.faults[r.verb] > 0 {
			time.AfterFunc(2*oneWay, func() { answer(&r.Fault) })
			return
		}
	}
	if b.faults["hang"] > 0 {
		return
	}
	there, back, mute := oneWay+b.delay("late"), oneWay+b.delay("slow"), b.faults["mute"] > 0
	if there+back > 2*oneWay {
		b.landsIn(there + back)
	}
	b.after(there, func() {
		if effect(); !mute {
			time.AfterFunc(back, func() { answer(nil) })
		}
	})
}

// connect sleeps for as long as a new connection takes.
func (b *boat) connect(ctx context.Context) error {
	var wait time.Duration
	if b.Do(func() { wait = b.delay("dial") }); wait > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
	return ctx.Err()
}

func (b *boat) cloud(actions []router.Action) router.Cloud {
	if !b.adapter {
		return plainCloud{b}
	}
	return aws.New(aws.Config{
		Endpoint: "http://localhost", Region: ec2test.Region, InstanceID: b.instance,
		Credentials: credentials.NewStaticCredentialsProvider("MADEUP", "made-up", ""),
		Dialer:      b,
	}, actions)
}

func (b *boat) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	if err := b.connect(ctx); err != nil {
		return nil, err
	}
	ours, theirs := net.Pipe()
	go b.serve(theirs)
	return ours, nil
}

// serve is EC2's end of one connection.
func (b *boat) serve(conn net.Conn) {
	defer context.AfterFunc(b.life, func() { conn.Close() })()
	for in := bufio.NewReaderSize(conn, 1024); ; {
		req, err := http.ReadRequest(in)
		if err != nil || req.ParseForm() != nil {
			return
		}
		call, reply := ec2test.Request{Action: req.Form.Get("Action"), Form: req.Form}, httptest.NewRecorder()
		b.Do(func() {
			if b.life.Err() != nil {
				return
			}
			b.judgeCall(call)
			b.carry(func() { b.ec2.ServeHTTP(reply, req) }, func(refusal *ec2test.Fault) {
				if refusal != nil {
					refusal.Answer(reply)
				}
				fmt.Fprintf(conn, "HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s", reply.Code, reply.Body.Len(), reply.Body)
			})
		})
	}
}

// plainCloud meets the same faults with one request for each call, and no text to write or parse.
type plainCloud struct{ *boat }

func (plainCloud) Patience() time.Duration  { return time.Second }
func (plainCloud) KeepWarm(context.Context) {}

func (c plainCloud) call(ctx context.Context, judge, effect func()) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	answers := make(chan *ec2test.Fault, 1)
	c.Do(func() {
		if c.life.Err() == nil {
			judge()
			c.carry(effect, func(refusal *ec2test.Fault) { answers <- refusal })
		}
	})
	select {
	case <-ctx.Done():
		return ctx.Err()
	case refusal := <-answers:
		if refusal == nil {
			return nil
		}
		switch err := errors.New(refusal.Code); *refusal {
		case ec2test.Internal:
			return err
		case ec2test.Throttled:
			return router.Throttled{Err: err, Refill: time.Second / 5}
		default:
			return router.Mark(err, router.ErrRejected)
		}
	}
}

func resourceOf(a router.Action) *resource {
	return find(func(r *resource) bool { return r.action == a })
}

func (c plainCloud) Write(ctx context.Context, actions []router.Action) error {
	each := func(f func(*resource)) func() {
		return func() {
			for _, a := range actions {
				f(resourceOf(a))
			}
		}
	}
	return c.call(ctx, each(c.judgeWrite), each(func(r *resource) { c.give(r, c.eni) }))
}

func (c plainCloud) Read(ctx context.Context, actions []router.Action) []router.Sighting {
	seen := make([]router.Sighting, len(actions))
	err := c.call(ctx, c.judgeRead, func() {
		for i, a := range actions {
			for _, g := range slices.Backward(c.given) {
				if g.resource.action == a && time.Since(g.at) >= c.lag {
					seen[i] = router.Sighting{Here: g.to == c.eni, Holder: g.to}
					break
				}
			}
		}
	})
	if err != nil {
		return slices.Repeat([]router.Sighting{{Err: err}}, len(actions))
	}
	return seen
}
