package compute

import (
	"context"
	"fmt"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
)

const (
	// Evacuations from one host that reach Placement together contend for its row,
	// and each loser sleeps up to seconds. A little apart, they all end sooner.
	sendGap = 100 * time.Millisecond
	// sendSpread bounds the gaps of one batch together.
	sendSpread = 2 * time.Second
)

func (c *Controller) sendAll(decided time.Time, h *host, commands []move.Command) {
	send := func(command move.Command, wanted bool) {
		c.send(decided, command, wanted, func(err error) {
			if command.Verb == move.Unlock {
				c.log.Info("asked Nova to remove the lock of an unfinished move", "host", h.Name, "server", command.ServerID, "error", err)
			}
			if h.incident != nil {
				inc := *h.incident
				inc.Servers = move.Answered(c.moveEnv(c.now()), inc.Servers, command, err)
				h.incident = &inc
			}
		})
	}
	var delay time.Duration
	for _, command := range commands {
		if command.Verb != move.Evacuate || delay == 0 {
			send(command, true)
		} else {
			c.after(delay, func() { send(command, h.decision.Work == recovery.Send) })
		}
		if command.Verb == move.Evacuate {
			delay += min(sendGap, sendSpread/time.Duration(len(commands)))
		}
	}
}

// send makes one request about a server, and passes Nova's answer to answered on the loop.
func (c *Controller) send(decided time.Time, command move.Command, wanted bool, answered func(error)) {
	cloud := c.settings.Cloud
	launch(c, &task{}, func(ctx context.Context) (none struct{}, _ error) {
		if !wanted {
			return none, fmt.Errorf("%w: the recovery was held up just before its turn", inventory.ErrNotSent)
		}
		if age := c.now().Sub(decided); age > actWithin {
			return none, fmt.Errorf("%w: recording it took %s; check the store", inventory.ErrNotSent, age.Round(time.Second))
		}
		return none, request(ctx, cloud, command)
	}, func(_ struct{}, err error) { answered(err) })
}

func request(ctx context.Context, cloud Cloud, command move.Command) error {
	switch id := command.ServerID; command.Verb {
	case move.Evacuate:
		return cloud.Evacuate(ctx, id, command.Dest)
	case move.LiveMigrate:
		return cloud.LiveMigrate(ctx, id, command.Dest)
	case move.ColdMigrate:
		return cloud.ColdMigrate(ctx, id, command.Dest)
	case move.Confirm:
		return cloud.ConfirmMigration(ctx, id)
	case move.Abort:
		return cloud.AbortMigration(ctx, id, command.Record)
	case move.Start:
		return cloud.Start(ctx, id)
	case move.Stop:
		return cloud.Stop(ctx, id)
	case move.HardReboot:
		return cloud.HardReboot(ctx, id)
	case move.Unlock:
		return cloud.Unlock(ctx, id)
	}
	return fmt.Errorf("%w: %q is not a request", inventory.ErrNotSent, command.Verb)
}
