package router

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	a, b, c   = thing{"a", "eth1"}, thing{"b", "eth1"}, thing{"c", "eth1"}
	onlyA     = []thing{a}
	errSilent = errors.New("no answer; check the endpoint")
)

func TestOneCallForEachBatchAndAllAtOnce(t *testing.T) {
	play(t, false, []thing{a, b, {"d", "eth2"}, {"r1", ""}, {"r2", ""}, c}, func(s *stage) {
		s.say(Master, 1, 2, 3, 4, 5, 99)
		s.say(Master, 1, 2)
		s.at(time.Minute)
		s.wantWrites("0s [a b]", "0s [d]", "0s [r1]", "0s [r2]")
		s.wantOutcomes("moved", "moved", "moved", "moved", "moved")
		if got := s.Status().Unlisted; !slices.Equal(got, []string{"e0:99"}) {
			s.t.Errorf("unlisted sessions are %q", got)
		}
	})
}

func TestSessionsReportedOneByOneShareTheSecondCall(t *testing.T) {
	play(t, false, []thing{a, b, c}, func(s *stage) {
		for n := range 3 {
			s.say(Master, n+1)
		}
		s.at(time.Minute)
		s.wantWrites("0s [a]", "1ms [b c]")
	})
}

func TestRetries(t *testing.T) {
	for name, tt := range map[string]struct {
		faults []error
		want   []string
	}{
		"one error":            {[]error{errPassing}, []string{"0s [a]", "70ms [a]"}},
		"one rejection":        {[]error{ErrRejected}, []string{"0s [a]", "70ms [a]"}},
		"one throttle":         {[]error{errThrottle}, []string{"0s [a]", "200ms [a]"}},
		"one unanswered":       {[]error{errHang}, []string{"0s [a]", "1s [a]"}},
		"errors back off":      {[]error{errPassing, errPassing, errPassing}, []string{"0s [a]", "70ms [a]", "160ms [a]", "290ms [a]"}},
		"silences back off":    {[]error{errHang, errHang, errHang, errHang}, []string{"0s [a]", "1s [a]", "3s [a]", "7s [a]", "11s [a]"}},
		"throttles keep pace":  {[]error{errThrottle, errThrottle, errThrottle}, []string{"0s [a]", "200ms [a]", "400ms [a]", "600ms [a]"}},
		"an error after a gap": {[]error{errHang, errPassing}, []string{"0s [a]", "1s [a]", "1.09s [a]"}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, false, onlyA, func(s *stage) {
				s.with(func() { s.faults = tt.faults })
				s.say(Master, 1)
				s.at(time.Minute)
				s.wantWrites(tt.want...)
				s.wantOutcomes("moved")
			})
		})
	}
}

func TestALongOutageIsRetriedEveryTwoSecondsInBoundedMemory(t *testing.T) {
	play(t, false, onlyA, func(s *stage) {
		s.with(func() { s.faults = slices.Repeat([]error{errPassing}, 1e5) })
		s.say(Master, 1)
		s.at(time.Hour)
		trouble := s.Status().Sessions[0].Actions[0].Trouble
		if s.Ready() == nil || trouble.Text != "it answered 500" || trouble.Remedy != "wait" {
			s.t.Errorf("ready: %v, trouble: %+v", s.Ready(), trouble)
		}
		s.with(func() { s.faults = nil })
		s.at(time.Hour + 2500*ms)
		s.wantOutcomes("moved")
		if steps := s.Incidents()[0].Steps; len(steps) != maxSteps+1 || steps[0].Code != "opened" || s.Ready() != nil {
			s.t.Errorf("%d steps from %v, ready: %v", len(steps), steps[0], s.Ready())
		}
	})
}

func TestAStuckLogDelaysNoWrite(t *testing.T) {
	play(t, false, onlyA, func(s *stage) {
		for range eventBacklog {
			s.Note(Event{Kind: Skipped})
		}
		s.say(Master, 1)
		s.wantWrites("0s [a]")
		if s.metric("lifeboat_router_skipped_total") != eventBacklog || s.metric("lifeboat_router_log_lines_dropped_total") != 3 || s.metric("lifeboat_router_actions_pending") != 1 {
			s.t.Error("the metrics do not count every message, dropped line and pending action")
		}
	})
}

func TestThrottledWritesGoAtTheRefillRateUntilTheQueueIsEmpty(t *testing.T) {
	play(t, false, []thing{{"r1", ""}, {"r2", ""}, {"r3", ""}}, func(s *stage) {
		s.with(func() { s.faults = []error{errThrottle, errThrottle, errThrottle} })
		s.say(Master, 1, 2, 3)
		s.at(5 * time.Second)
		s.say(Backup, 1, 2, 3)
		s.say(Master, 1, 2, 3)
		s.wantWrites("0s [r1]", "0s [r2]", "0s [r3]", "200ms [r1]", "400ms [r2]", "600ms [r3]", "5s [r1]", "5s [r2]", "5s [r3]")
	})
}

func TestQueuedWorkIsDroppedWhenMasteryEnds(t *testing.T) {
	for name, end := range map[string]func(*stage){
		"backup":  func(s *stage) { s.say(Backup, 1) },
		"deleted": func(s *stage) { s.say(Unknown, 1) },
		"lost":    func(s *stage) { s.Lost(s.source) },
	} {
		for _, fault := range []error{errPassing, errThrottle, errHang} {
			for _, when := range []time.Duration{20 * ms, 60 * ms} {
				t.Run(fmt.Sprint(name, "/", fault, "/", when), func(t *testing.T) {
					play(t, false, onlyA, func(s *stage) {
						s.with(func() { s.faults = []error{fault} })
						s.say(Master, 1)
						s.at(when)
						end(s)
						s.at(time.Minute)
						s.wantWrites("0s [a]")
						s.wantOutcomes("abandoned")
					})
				})
			}
		}
	}
}

func TestABatchGoesOnWithoutTheSessionThatLeftIt(t *testing.T) {
	play(t, false, []thing{a, b}, func(s *stage) {
		s.with(func() { s.faults = []error{errHang} })
		s.say(Master, 1, 2)
		s.at(20 * ms)
		s.say(Backup, 1)
		s.at(time.Minute)
		s.wantWrites("0s [a b]", "20ms [b]")
	})
}

func TestTheLossOfAnOldStreamLeavesTheNewOnesSessions(t *testing.T) {
	play(t, false, onlyA, func(s *stage) {
		s.say(Master, 1)
		s.Lost(&Source{Name: "xr"})
		if state := s.Status().Sessions[0].State; state != Master {
			s.t.Errorf("the session is %s", state)
		}
	})
}

func TestOneBadAddressDoesNotFailItsBatch(t *testing.T) {
	play(t, false, []thing{a, {"bad", "eth1"}, c}, func(s *stage) {
		s.say(Master, 1, 2, 3)
		s.at(120 * ms)
		s.wantWrites("0s [a bad c]", "50ms [a]", "50ms [bad]", "50ms [c]")
		s.at(time.Second)
		s.wantOutcomes("moved", "moving", "moved")
		s.say(Backup, 1, 2, 3)
		s.with(func() { s.writes = nil })
		s.say(Master, 1, 2, 3)
		s.wantWrites("1s [a c]", "1s [bad]")
	})
}

func TestAMasterTakesBackWhatWasTaken(t *testing.T) {
	for name, tt := range map[string]struct {
		stolen time.Duration
		want   string
	}{
		"by the old master's late request": {500 * ms, "1.05s [a]"},
		"long after the failover":          {20 * time.Second, "26.05s [a]"},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, false, onlyA, func(s *stage) {
				s.say(Master, 1)
				s.at(tt.stolen)
				s.steal("a")
				s.at(time.Minute)
				s.wantWrites("0s [a]", tt.want)
				s.wantOutcomes("moved", "repaired")
			})
		})
	}
}

func TestAContestedMasterClaimsAgainAtOnce(t *testing.T) {
	play(t, false, onlyA, func(s *stage) {
		s.say(Master, 1)
		s.at(20 * time.Second)
		s.Report(s.source, []Report{{Session: vrid(1), State: Master, Contested: true}})
		s.at(time.Minute)
		s.wantWrites("0s [a]", "20s [a]")
	})
}

func TestSuccessWaitsForTheCloudToShowTheMove(t *testing.T) {
	play(t, false, onlyA, func(s *stage) {
		s.with(func() { s.lag = 700 * ms })
		s.say(Master, 1)
		s.at(700 * ms)
		s.wantOutcomes("moving")
		s.at(1500 * ms)
		s.wantOutcomes("moved")
		s.wantWrites("0s [a]")
	})
}

func TestAMoveThatNeverShowsIsSentAgainAndReported(t *testing.T) {
	play(t, false, onlyA, func(s *stage) {
		s.with(func() { s.lag = time.Hour })
		s.say(Master, 1)
		s.at(time.Minute)
		s.wantOutcomes("moving")
		if n := s.metric("lifeboat_router_writes_total"); n < 5 || n > 10 || s.Status().Sessions[0].Actions[0].Trouble.Code != "not-shown" {
			s.t.Errorf("%v writes, status %+v", n, s.Status())
		}
	})
}

func TestARejectedWriteOfWhatIsAlreadyHereEnds(t *testing.T) {
	play(t, false, []thing{{"bad", ""}}, func(s *stage) {
		s.with(func() { s.here["bad"] = s.start })
		s.say(Master, 1)
		s.at(time.Minute)
		s.wantOutcomes("moved")
	})
}

func TestAFailedCheckIsNotTakenForALoss(t *testing.T) {
	play(t, false, onlyA, func(s *stage) {
		s.say(Master, 1)
		s.at(500 * ms)
		s.steal("a")
		s.with(func() { s.readErr = errSilent })
		s.at(time.Minute)
		s.wantWrites("0s [a]")
		if err := s.Ready(); err == nil || !strings.Contains(err.Error(), errSilent.Error()) || s.Live() != nil {
			s.t.Errorf("ready: %v, live: %v", err, s.Live())
		}
		s.with(func() { s.readErr = nil })
		s.at(time.Minute + 11*time.Second)
		s.wantOutcomes("moved", "repaired")
	})
}

func TestABackupOnlyReadsAndOnceForAllSessions(t *testing.T) {
	play(t, false, []thing{a, b, {"r", ""}}, func(s *stage) {
		s.say(Backup, 1, 2, 3)
		s.at(time.Minute)
		s.wantWrites()
		if n := s.metric("lifeboat_router_checks_total"); n != 7 {
			s.t.Errorf("%v checks in 61 s", n)
		}
	})
}

func TestADryRunRecordsAndSendsNothing(t *testing.T) {
	play(t, true, onlyA, func(s *stage) {
		s.say(Master, 1)
		s.configure(b)
		s.at(time.Minute)
		s.wantWrites()
		s.wantOutcomes("withheld", "withheld")
		if i := s.Incidents()[1]; !i.DryRun || i.Steps[1].Text != "dry run: would move a" {
			s.t.Errorf("the record is %+v", i)
		}
	})
}

func TestAReloadKeepsStatesAndMovesOnlyWhatIsNew(t *testing.T) {
	play(t, false, onlyA, func(s *stage) {
		s.say(Master, 1, 2)
		s.at(20 * time.Second)
		s.configure(a, b)
		s.at(30 * time.Second)
		s.configure(a)
		s.steal("b")
		s.at(time.Minute)
		s.wantWrites("0s [a]", "20s [b]")
	})
}

func TestASessionOnTwoStreamsOutlastsOneOfThem(t *testing.T) {
	for second, want := range map[State]State{Master: Master, Backup: Unknown} {
		play(t, false, onlyA, func(s *stage) {
			s.say(Master, 1)
			other := &Source{Name: "another subscription"}
			s.Report(other, []Report{{Session: vrid(1), State: second}})
			s.Lost(other)
			if state := s.Status().Sessions[0].State; state != want {
				s.t.Errorf("after the loss of a stream that said %s, the session is %s", second, state)
			}
			s.Lost(s.source)
			if state := s.Status().Sessions[0].State; state != Unknown {
				s.t.Errorf("with no stream, the session is %s", state)
			}
		})
	}
}

func TestAMasterThatIsHeardAgainHasMovedNothing(t *testing.T) {
	for want, meanwhile := range map[string]func(*stage){"unchanged": func(*stage) {}, "moved": func(s *stage) { s.steal("a") }} {
		play(t, false, onlyA, func(s *stage) {
			s.say(Master, 1)
			s.at(time.Minute)
			s.Lost(s.source)
			meanwhile(s)
			s.at(2 * time.Minute)
			s.say(Master, 1)
			s.at(3 * time.Minute)
			s.wantWrites("0s [a]", "2m0s [a]")
			if all := s.Incidents(); len(all) != 2 || all[0].Outcome != want {
				t.Errorf("want %s, got %+v", want, all)
			}
		})
	}
}
