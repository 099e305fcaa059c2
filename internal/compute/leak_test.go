package compute_test

import (
	"flag"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/sim"
)

var rounds = flag.Int("rounds", 8, "of failures and drains in the test for leaks")

// count adds up the entries of each map and slice that the loop's own types hold, by the fields that lead to it.
func count(v reflect.Value, path string, seen map[uintptr]bool, entries map[string]int) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() && !seen[v.Pointer()] {
			seen[v.Pointer()] = true
			count(v.Elem(), path, seen, entries)
		}
	case reflect.Struct:
		for i := 0; i < v.NumField() && strings.HasPrefix(v.Type().PkgPath(), "lifeboat/internal/compute"); i++ {
			count(v.Field(i), path+"."+v.Type().Field(i).Name, seen, entries)
		}
	case reflect.Map, reflect.Slice:
		entries[path] += v.Len()
		for _, item := range v.Seq2() {
			count(item, path, seen, entries)
		}
	}
}

func TestFailuresLeaveNothingBehindInTheLoop(t *testing.T) {
	// These have bounds of their own: the histories, and the failures of a day.
	bounded := map[string]bool{".history": true, ".pastJobs": true, ".hosts.failures": true, ".hosts.memo.Failures": true}
	onBench(t, "", nil, func(b *bench) {
		var early map[string]int
		b.must(b.world.Delete("web"))
		for round := range *rounds {
			name := fmt.Sprint("server-", round)
			b.must(b.world.AddServer(sim.ServerSpec{Name: name, Host: "c3", Metadata: map[string]string{"lifeboat:restart_crashed": "true"}}))
			b.must([]func(string) error{b.world.Crash, b.world.Hang}[round%2]("c3"))
			time.Sleep(3 * time.Minute)
			b.must(b.world.Enable("c3")) // its third failure keeps it out
			time.Sleep(15 * time.Second)
			for _, kind := range []maintenance.Kind{maintenance.Drain, maintenance.Release} {
				_, err := b.StartJob(b.ctx, maintenance.Request{Kind: kind, Subject: "c4"}, "ann")
				b.must(err)
				time.Sleep(30 * time.Second)
			}
			b.must(b.world.CrashGuest(name))
			time.Sleep(time.Minute)
			if s, _ := b.world.Server(name); fmt.Sprint(s.RunsOn) != "[c3]" {
				b.Fatalf("round %d ends with %+v", round, s)
			}
			b.must(b.world.Delete(name))
			if round != 1 && round != *rounds-1 {
				continue
			}
			time.Sleep(time.Hour) // a crash is remembered that long
			synctest.Wait()
			entries := map[string]int{}
			count(reflect.ValueOf(b.Controller), "", map[uintptr]bool{}, entries)
			if entries[".history"] != round+1 {
				b.Fatalf("%d rounds left %d incidents", round+1, entries[".history"])
			}
			if early == nil {
				early = entries
			}
			for path, n := range entries {
				if n > early[path] && !bounded[path] {
					b.Errorf("%s grew from %d entries to %d", path, early[path], n)
				}
			}
		}
	})
}
