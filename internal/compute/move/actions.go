package move

import (
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
)

func startedSince(actions []inventory.Action, t time.Time) bool {
	return slices.ContainsFunc(actions, func(a inventory.Action) bool { return a.Starts() && a.At.After(t) })
}

// overtook reports that a user asked for a stop after we read the server, and
// has not started it since. Our request made Nova forget that stop.
func overtook(actions []inventory.Action, readAt time.Time) bool {
	for _, a := range actions {
		if a.At.Before(readAt) || a.Name == string(Start) {
			break
		}
		if a.Name == string(Stop) && a.ByUser {
			return true
		}
	}
	return false
}

// OwnerStopped reports that a user's stop, pause or the like is the last word on whether the
// server should run.
func OwnerStopped(actions []inventory.Action) bool {
	for _, a := range actions {
		if a.Halts() || a.Starts() {
			return a.Halts()
		}
	}
	return false
}

const (
	// BootSlack covers an uptime in whole minutes, set against a heartbeat some seconds old.
	BootSlack = 90 * time.Second
	// syncWithin outlasts a boot and the 10 minutes in which Nova then finds its guests gone.
	syncWithin = 20 * time.Minute
)

// LostToBoot reports that the stop at the head of a server's actions was Nova finding the guest gone
// after its host booted. One that has run since then may have been powered off from inside.
func LostToBoot(actions []inventory.Action, booted time.Time) bool {
	if len(actions) == 0 || actions[0].Name != string(Stop) || OwnerStopped(actions) {
		return false
	}
	arrived := slices.ContainsFunc(actions, func(a inventory.Action) bool {
		return a.At.After(booted) && !a.Failed && slices.Contains([]string{string(Evacuate), LiveMigrate.Action(), ColdMigrate.Action(), "resize", "rebuild"}, a.Name)
	})
	after := actions[0].At.Sub(booted)
	return after > -BootSlack && after < syncWithin && !arrived && !startedSince(actions, booted.Add(-BootSlack))
}
