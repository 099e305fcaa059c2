package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
)

// listings bounds the lists of servers that Nova is asked for at once.
const listings = 4

// Cloud is the part of compute.Cloud that Take reads. It has no call that changes anything.
type Cloud interface {
	Services(ctx context.Context) (inventory.Services, error)
	Hypervisors(ctx context.Context) ([]inventory.Hypervisor, error)
	Aggregates(ctx context.Context) ([]inventory.Aggregate, error)
	Providers(ctx context.Context) ([]inventory.Provider, error)
	Groups(ctx context.Context) ([]inventory.Group, error)
	ServersOn(ctx context.Context, host string) ([]inventory.Server, error)
	Images(ctx context.Context) ([]inventory.Image, error)
	Flavors(ctx context.Context) ([]inventory.Flavor, error)
}

// pinTeller is a Cloud that knows whether its servers show their pins.
type pinTeller interface {
	ShowsPins(ctx context.Context) (bool, error)
}

// Take reads the inventory. Of all tags it keeps only the policy's.
func Take(ctx context.Context, cloud Cloud, tag string) (*Snapshot, error) {
	s := &Snapshot{Taken: time.Now().UTC().Truncate(time.Second), Tag: tag}
	var err error
	if s.Services, err = cloud.Services(ctx); err != nil {
		return nil, err
	}
	if s.Hypervisors, err = cloud.Hypervisors(ctx); err != nil {
		return nil, err
	}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.readServers(ctx, cloud) })
	g.Go(func() error { return s.readRules(ctx, cloud) })
	g.Go(func() error { s.readCatalog(ctx, cloud); return ctx.Err() })
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Snapshot) readRules(ctx context.Context, cloud Cloud) (err error) {
	if s.Aggregates, err = cloud.Aggregates(ctx); err != nil {
		return err
	}
	for i := range s.Aggregates {
		s.Aggregates[i].Metadata = keep(s.Aggregates[i].Metadata, s.Tag, isMark)
	}
	if s.Groups, err = cloud.Groups(ctx); err != nil {
		return err
	}
	if teller, ok := cloud.(pinTeller); ok {
		if s.Pins, err = teller.ShowsPins(ctx); err != nil {
			return err
		}
	}
	if s.Providers, err = cloud.Providers(ctx); errors.Is(err, inventory.ErrDenied) {
		s.Unread.Providers, err = err.Error(), nil
	}
	return err
}

func (s *Snapshot) readCatalog(ctx context.Context, cloud Cloud) {
	images, err := cloud.Images(ctx)
	if err != nil {
		s.Unread.Images = err.Error()
	}
	for _, image := range images {
		image.Tags, image.Properties = keepTags(image.Tags, s.Tag), keep(image.Properties, s.Tag, isImageRule)
		if len(image.Tags)+len(image.Properties) > 0 {
			s.Images = append(s.Images, image)
		}
	}
	flavors, err := cloud.Flavors(ctx)
	if err != nil {
		s.Unread.Flavors = err.Error()
	}
	for _, f := range flavors {
		if marks.Tagged(s.Tag, nil, f.Specs) {
			f.Specs = keep(f.Specs, s.Tag, isFlavorRule)
			s.Flavors = append(s.Flavors, f)
		}
	}
}

// readServers asks host by host: one list of a large cloud would outlast any timeout, and hold a worker of Nova's as long.
func (s *Snapshot) readServers(ctx context.Context, cloud Cloud) error {
	ironic := map[string]bool{}
	for _, node := range s.Hypervisors {
		ironic[node.Host] = node.Ironic
	}
	lists := make([][]inventory.Server, len(s.Services.Compute))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(listings)
	for i, service := range s.Services.Compute {
		if service.Unknown || ironic[service.Host] {
			continue
		}
		g.Go(func() (err error) {
			if lists[i], err = cloud.ServersOn(ctx, service.Host); err != nil {
				return fmt.Errorf("host %s: %w", service.Host, err)
			}
			for j := range lists[i] {
				scrub(&lists[i][j], s.Tag)
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	// A server that moved meanwhile can be in two lists. The later row is right.
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b inventory.Server) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), b.UpdatedAt.Compare(a.UpdatedAt))
	})
	s.Servers = slices.CompactFunc(all, func(a, b inventory.Server) bool { return a.ID == b.ID })
	slices.SortFunc(s.Servers, func(a, b inventory.Server) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return nil
}
