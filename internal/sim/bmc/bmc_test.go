package bmc_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/sim/bmc"
)

type machine struct{ off atomic.Bool }

func (m *machine) Powered() bool    { return !m.off.Load() }
func (m *machine) SetPower(on bool) { m.off.Store(!on) }

func ask(b *bmc.BMC, method, path, body, ifMatch string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.SetBasicAuth("admin", "pw")
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("If-Match", ifMatch)
	w := httptest.NewRecorder()
	b.ServeHTTP(w, r)
	return w
}

func reset(b *bmc.BMC, system, resetType, ifMatch string) *httptest.ResponseRecorder {
	return ask(b, http.MethodPost, "/redfish/v1/Systems/"+system+"/Actions/ComputerSystem.Reset", `{"ResetType":"`+resetType+`"}`, ifMatch)
}

func TestVendorReplies(t *testing.T) {
	for vendor, tc := range map[string]struct {
		system  string
		replies [3]int // to off, off again, and on at once
		on      bool
	}{
		"":           {"1", [3]int{204, 204, 204}, true},
		"idrac":      {"System.Embedded.1", [3]int{204, 409, 204}, true},
		"idrac10":    {"System.Embedded.1", [3]int{204, 409, 409}, false},
		"ilo":        {"1", [3]int{200, 400, 400}, false},
		"supermicro": {"1", [3]int{200, 200, 200}, true},
		"tsm":        {"Self", [3]int{202, 202, 202}, true},
		"openbmc":    {"system", [3]int{204, 204, 204}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := &machine{}
			b := bmc.New(m, "admin", "pw")
			b.Set(bmc.Quirks{Vendor: vendor})
			var got [3]int
			for i, resetType := range []string{"ForceOff", "ForceOff", "On"} {
				got[i] = reset(b, tc.system, resetType, "").Code
			}
			if got != tc.replies || m.Powered() != tc.on {
				t.Errorf("%q answered %v with power %v, want %v and %v", vendor, got, m.Powered(), tc.replies, tc.on)
			}
		})
	}
}

func TestIfMatch(t *testing.T) {
	b := bmc.New(&machine{}, "admin", "pw")
	tag := ask(b, http.MethodGet, "/redfish/v1/Systems/1", "", "").Header().Get("ETag")
	b.Set(bmc.Quirks{Vendor: "idrac10"})
	rejected := reset(b, "System.Embedded.1", "ForceOff", tag).Code
	b.Set(bmc.Quirks{RequireETag: true})
	got := [4]int{rejected, reset(b, "1", "ForceOff", "").Code, reset(b, "1", "ForceOff", tag).Code, reset(b, "1", "On", tag).Code}
	if want := [4]int{412, 428, 204, 412}; got != want {
		t.Fatalf("rejected, missing, fresh and stale got %v, want %v", got, want)
	}
}

func TestTheLatestCommandWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &machine{}
		b := bmc.New(m, "admin", "pw")
		b.Set(bmc.Quirks{Vendor: "openbmc", OffDelay: time.Minute})
		reset(b, "system", "ForceOff", "")
		if body := ask(b, http.MethodGet, "/redfish/v1/Systems/system", "", "").Body.String(); !strings.Contains(body, "PoweringOff") {
			t.Errorf("while going off: %s", body)
		}
		reset(b, "system", "On", "")
		if time.Sleep(time.Hour); !m.Powered() {
			t.Error("the earlier off took effect")
		}
	})
}

func TestSessionSlots(t *testing.T) {
	b := bmc.New(&machine{}, "admin", "pw")
	b.Set(bmc.Quirks{SessionSlots: 1})
	login := func() *httptest.ResponseRecorder {
		return ask(b, http.MethodPost, "/redfish/v1/SessionService/Sessions", `{"UserName":"admin","Password":"pw"}`, "")
	}
	first, second := login(), login()
	if first.Code != http.StatusCreated || second.Code != http.StatusServiceUnavailable || b.OpenSessions() != 1 {
		t.Fatalf("logins got %d and %d, leaving %d open", first.Code, second.Code, b.OpenSessions())
	}
	if ask(b, http.MethodDelete, first.Header().Get("Location"), "", ""); b.OpenSessions() != 0 {
		t.Fatal("the session outlived its logout")
	}
}
