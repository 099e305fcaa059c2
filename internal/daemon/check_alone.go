package daemon

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"lifeboat/internal/check"
	"lifeboat/internal/compute"
	"lifeboat/internal/config"
	"lifeboat/internal/provision"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
	"lifeboat/internal/store"
	"lifeboat/internal/store/file"
)

// storeWait bounds the reading of the records.
const storeWait = 15 * time.Second

// CheckAlone checks a valid configuration from this process. With beside, a daemon is running, and has a file store's lock.
func CheckAlone(ctx context.Context, c config.Config, beside bool) (check.Report, error) {
	began := time.Now()
	self, err := identify()
	if err != nil {
		return check.Report{}, err
	}
	var own check.Findings
	var kept records
	if c.NeedsStore() && (c.SharedStore() || !beside) {
		if kept, err = readRecords(ctx, c); err != nil {
			own.Add(check.Trouble, reason.FromError("store", err))
		}
	}
	parts := []check.Report{own.Report(began)}
	if c.Compute != nil {
		part, err := checkCompute(ctx, c, compute.Options{Store: kept, Self: *self})
		if err != nil {
			return check.Report{}, err
		}
		parts = append(parts, part)
	}
	if c.Router != nil {
		parts = append(parts, checkRouter(ctx, c.Router))
	}
	if c.Provision != nil {
		began, found := time.Now(), check.Findings{Role: role.Provision}
		fencers, err := holderFencers(c)
		if err != nil {
			return check.Report{}, err
		}
		for _, problem := range provision.Check(ctx, provision.Options{Settings: *c.Provision, Fencers: fencers, Node: self.Name, Log: slog.New(slog.DiscardHandler)}) {
			found.Add(check.Trouble, problem)
		}
		parts = append(parts, found.Report(began))
	}
	report := check.Join(parts...)
	report.Config = config.Digest(c)
	return report.Accept(c.Check.Accept).NoteUnused(c.Check.Accept), ctx.Err()
}

func checkCompute(ctx context.Context, c config.Config, o compute.Options) (check.Report, error) {
	built, err := new(computeRole).build(c)
	if err != nil {
		return check.Report{}, err
	}
	defer built.closeExcept(adapters{})
	o.Settings = built.settings
	inspect := func(ctx context.Context, r compute.Reading) (compute.Outlook, error) {
		return compute.Inspect(ctx, o, r)
	}
	return check.Compute{Settings: o.Settings, Outlook: inspect, Devices: &check.Devices{}}.Run(ctx)
}

// checkRouter makes the checks of a start.
func checkRouter(ctx context.Context, c *config.Router) check.Report {
	began, found := time.Now(), check.Findings{Role: role.Router}
	setup, err := routerSetup(ctx, c, true)
	setup.Discard()
	if problems, ok := errors.AsType[config.Problems](err); ok {
		for _, p := range problems {
			found.Add(check.Trouble, reason.FromError("resource", errors.New(p.Cause)))
		}
	} else if err != nil {
		found.Add(check.Trouble, reason.FromError("resource", err))
	}
	checkPermissions(ctx, c, &found)
	return found.Report(began)
}

// checkPermissions has its own connections, so that it takes none from a failover.
func checkPermissions(ctx context.Context, c *config.Router, found *check.Findings) {
	actions := router.ActionsIn(c.Groups, aws.Name)
	if len(actions) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cloud := aws.New(c.AWS, actions)
	defer router.Setup{Clouds: map[string]router.Cloud{aws.Name: cloud}}.Discard()
	found.Permissions(actions, cloud.DryRun(ctx, actions))
}

// readRecords copies the compute role's, so that a daemon that starts meanwhile finds the store free. It makes no store.
func readRecords(ctx context.Context, c config.Config) (records, error) {
	if !c.SharedStore() {
		if _, err := file.Stat(c.StoreDir()); errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
	}
	backend, err := c.OpenStore()
	if err != nil {
		return nil, err
	}
	defer backend.Close()
	ctx, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	return backend.Records(string(role.Compute), 0).List(ctx, "")
}

// records is a store that can only be read.
type records []store.Record

func (r records) List(_ context.Context, kind string) ([]store.Record, error) {
	return slices.DeleteFunc(slices.Clone(r), func(one store.Record) bool { return kind != "" && one.Kind != kind }), nil
}

func (records) Write(context.Context, []store.Record) error {
	return reason.Refuse(reason.New("read-only", "a check changes nothing"))
}
