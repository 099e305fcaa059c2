package demo

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/compute"
)

func TestAVisitorBreaksAndRepairsTheCloud(t *testing.T) {
	finished := errors.New("finished")
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	err := Serve(ctx, 0, "test", func(v Visit) error {
		client, err := api.NewRemoteClient(api.Remote{URL: v.API, Token: v.Token})
		if err != nil {
			return err
		}
		for _, step := range []struct {
			body string
			code int
			then func(compute.Status) bool
		}{
			{`{"fault": "flood"}`, http.StatusConflict, nil},
			{`{"fault": "crash", "host": "elsewhere"}`, http.StatusConflict, nil},
			{`{"fault": "drain", "host": "compute-04"}`, http.StatusOK, some(func(h compute.HostStatus) bool { return h.Lock != nil })},
			{`{"fault": "hang-with-bmc", "host": "compute-09"}`, http.StatusOK, some(silent)},
			{`{"fault": "repair"}`, http.StatusOK, func(s compute.Status) bool { return !some(silent)(s) }},
		} {
			req, _ := http.NewRequestWithContext(ctx, http.MethodPost, v.API+"/v1/demo", strings.NewReader(step.body))
			req.Header.Set("Authorization", "Bearer "+v.Token)
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				return err
			}
			if resp.Body.Close(); resp.StatusCode != step.code {
				return errors.New(step.body + ": " + resp.Status)
			}
			for reached := step.then == nil; !reached; time.Sleep(50 * time.Millisecond) {
				s, err := client.ComputeStatus(ctx)
				if err != nil {
					return err
				}
				reached = step.then(s)
			}
		}
		return finished
	})
	if !errors.Is(err, finished) {
		t.Fatalf("the visit did not finish: %v", err)
	}
}

func silent(h compute.HostStatus) bool { return h.Witnesses.Probe == compute.Silent }

func some(match func(compute.HostStatus) bool) func(compute.Status) bool {
	return func(s compute.Status) bool { return slices.ContainsFunc(s.Hosts, match) }
}
