package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
)

// receivers answer with the status that their URL's path names, or never.
type receivers struct {
	*Notifier
	log bytes.Buffer

	mu    sync.Mutex
	tries []time.Time
	got   []Event
}

func newReceivers(t *testing.T, hooks ...Webhook) *receivers {
	r := &receivers{}
	r.Notifier = New("ctl-1", false, slog.New(slog.NewTextHandler(&r.log, nil)))
	r.transport = func(Webhook) http.RoundTripper { return r }
	r.Use(hooks)
	t.Cleanup(func() { r.Close() })
	return r
}

func answering(code string, kinds ...Kind) Webhook {
	return Webhook{Name: "pager", URL: "http://127.0.0.1/" + code + "?key=hunter2", Kinds: kinds}
}

func (r *receivers) RoundTrip(req *http.Request) (*http.Response, error) {
	resp := &http.Response{Body: http.NoBody}
	if _, err := fmt.Sscanf(req.URL.Path, "/%d", &resp.StatusCode); err != nil {
		<-req.Context().Done()
		return nil, fmt.Errorf("%s: %w", req.URL, req.Context().Err())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tries = append(r.tries, time.Now()); resp.StatusCode == http.StatusOK {
		r.got = append(r.got, Event{})
		return resp, json.NewDecoder(req.Body).Decode(&r.got[len(r.got)-1])
	}
	return resp, nil
}

func (r *receivers) after(d time.Duration) (lines []string) {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.got {
		lines = append(lines, e.Record+" "+e.State)
	}
	return lines
}

func entered(id any) compute.Event {
	return compute.Event{Incident: fmt.Sprint(id), Host: "c1", Entered: true, Step: recovery.Step{At: time.Now(), Phase: recovery.Fencing}}
}

func TestRetriesBackOffAndACorrectedURLGetsTheRestInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceivers(t, answering("503"))
		r.Step(entered(1))
		r.Step(entered(2))
		r.after(200 * time.Second)
		var gaps []float64
		for i, at := range r.tries[1:] {
			gaps = append(gaps, at.Sub(r.tries[i]).Seconds())
		}
		if !slices.Equal(gaps, []float64{1, 2, 4, 8, 16, 32, 60, 60}) || !strings.Contains(fmt.Sprint(r.Warnings()), "pager is not getting notifications: it answered 503") {
			t.Errorf("gaps %v, warnings %v", gaps, r.Warnings())
		}
		r.Use([]Webhook{answering("200")})
		if got := r.after(time.Minute); !slices.Equal(got, []string{"1 fencing", "2 fencing"}) || len(r.Warnings()) > 0 {
			t.Errorf("got %q, warnings %v", got, r.Warnings())
		}
	})
}

func TestAHungWebhookDelaysNeitherTheLoopNorAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		other := answering("200")
		other.Name = "chat"
		r, began := newReceivers(t, answering("never"), other), time.Now()
		for i := range 2 * maxQueued {
			r.Step(entered(i))
			synctest.Wait()
		}
		if got := len(r.after(0)); got != 2*maxQueued || time.Since(began) > 0 {
			t.Errorf("the other got %d, after %s", got, time.Since(began))
		}
		r.Use([]Webhook{answering("200")})
		// The one that was being tried, and then the newest.
		if got := r.after(time.Minute)[2*maxQueued:]; len(got) != maxQueued+1 || got[1] != "1000 fencing" {
			t.Errorf("afterwards it got %d, starting with %q", len(got), got[:2])
		}
		if strings.Contains(r.log.String(), "hunter") {
			t.Errorf("the log holds the URL: %s", &r.log)
		}
	})
}

func TestUnwelcomeAndOldEventsAreDropped(t *testing.T) {
	for code, wait := range map[string]time.Duration{"400": time.Second, "500": maxAge + mostBackoff} {
		synctest.Test(t, func(t *testing.T) {
			r := newReceivers(t, answering(code))
			r.Step(entered(1))
			r.after(wait)
			r.Use([]Webhook{answering("200")})
			r.Step(entered(2))
			if got := r.after(time.Hour); !slices.Equal(got, []string{"2 fencing"}) || !strings.Contains(r.log.String(), "dropped") {
				t.Errorf("after %s: %q", code, got)
			}
		})
	}
}

func TestOnlyPhasesAndStepsWithARemedyAreSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceivers(t, answering("200", Incident))
		plain, server, stuck := entered("plain"), entered("server"), entered("stuck")
		plain.Entered, server.Server, stuck.Entered = false, &move.Move{}, false
		stuck.Step.Reason = reason.New("fence-failed", "the BMC said <!channel>\n&").Fix("look")
		for _, e := range []compute.Event{plain, server, stuck} {
			r.Step(e)
		}
		r.send(Event{Kind: Job})
		if got := r.after(0); len(got) != 1 || r.got[0].Text != "Lifeboat: incident c1, fencing: the BMC said &lt;!channel&gt; &amp;; look" || r.got[0].Reason != stuck.Step.Reason {
			t.Errorf("got %+v", r.got)
		}
	})
}

func TestWatchSendsEachChangeOnceAndNoneFromBeforeItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, since := newReceivers(t, answering("200")), time.Now()
		at := func(seconds int) time.Time { return since.Add(time.Duration(seconds) * time.Second) }
		old, inherited := role.Incident{ID: "old", Opened: at(-9), Closed: at(-8)}, role.Incident{ID: "inherited", Opened: at(-5)}
		ended, brief := inherited, role.Incident{ID: "brief", Opened: at(2), Closed: at(3)}
		ended.Closed = at(4)
		others := role.Incident{ID: "others", Opened: at(5)}
		looks := [][]role.Incident{{inherited, old}, {brief, ended, old}, nil, {others, brief, ended}, {others, brief, ended}}
		go r.Watch(t.Context(), Failover, since, func(context.Context) (events []Event, own bool, err error) {
			if own = len(looks) != 2; len(looks) > 0 {
				events, looks = OfRole(Failover, looks[0]), looks[1:]
			}
			return events, own, nil
		})
		if got := r.after(time.Minute); !slices.Equal(got, []string{"brief closed", "inherited closed"}) {
			t.Errorf("got %q", got)
		}
	})
}

func TestOnTheWire(t *testing.T) {
	const secret = "shared"
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		stamp, signature, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Lifeboat-Signature"), "t="), ",sha256=")
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(stamp + "." + string(body)))
		if _, password, _ := r.BasicAuth(); signature != fmt.Sprintf("%x", mac.Sum(nil)) || password != "hunter2" {
			http.Error(w, r.URL.String(), http.StatusForbidden)
		} else if r.URL.Path != "/hunter2" {
			http.Redirect(w, r, "/hunter2", http.StatusTemporaryRedirect)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	gone := httptest.NewServer(nil)
	gone.Close()
	trust, url := server.Client().Transport.(*http.Transport).TLSClientConfig, strings.Replace(server.URL, "//", "//ann:hunter2@", 1)+"/hunter2"
	for want, hook := range map[string]Webhook{
		"<nil>":                              {URL: url, Secret: secret, TLS: trust},
		"it answered 403 Forbidden":          {URL: url, Secret: "other", TLS: trust},
		"it answered 307 Temporary Redirect": {URL: url + "/moved", Secret: secret, TLS: trust},
		"connection refused":                 {URL: gone.URL + "/hunter2"},
		"its certificate is not trusted, or is for another name": {URL: url},
	} {
		if _, err := post(t.Context(), newTransport(hook), hook, []byte(`{"a":1}`)); fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
