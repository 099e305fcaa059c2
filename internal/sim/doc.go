// Package sim is a simulated OpenStack cloud that behaves as Nova does, traps
// included, and judges whatever controls it. It imports none of the controller's
// logic, which reaches it over HTTP and through [World.GroupDatabase].
//
// # Building a cloud
//
// [New] makes an empty [World]. [World.AddHost], [World.AddServer],
// [World.AddGroup], [World.AddImage] and [World.LabelAggregate] fill it, at any
// time. The same calls give the same IDs. [World.Close] ends it.
//
// It runs on package time, so it works in real time and under
// testing/synctest. It keeps one timer for all pending work; heartbeats are
// worked out when somebody looks. With [Options.Clock] it follows the caller's time.
//
// [Load] makes a world from a real cloud's inventory, for a rehearsal.
//
// # Reaching it
//
// [World.Transport] serves Keystone, Nova, Placement and Glance at [AuthURL],
// and Redfish at [BMCURL] and [PDUURL], in memory. [World.Handler],
// [World.BMCHandler] and [World.PDUHandler] serve the same on real listeners.
// All take [Username] and [Password]; Keystone also needs [Project].
// [World.Probe] stands in for ping.
//
// # Making trouble
//
//   - Hosts: Crash, Wreck, Hang, KillAgent, Cut, CutAddress, Reboot, PowerOn; Restore undoes them.
//   - Fence devices: SetBMC, SetPDU, Miswire, and BMC for a vendor's quirks.
//   - Control plane: SetPart, SetCellDown, Isolate.
//   - Moves: LoseNextEvacuateReply, DelayNextEvacuate, FailSpawns, SetSpawn, SetMigration.
//   - Guests: CrashGuest, LoseGuest, SetCrashAfter.
//   - A tenant: Stop, Start, Pause, Delete, Lock.
//   - An operator: Disable, Enable, ForceDown, LiveMigrate, ColdMigrate, LockAsAdmin.
//
// # Judging
//
// Whatever the admin user does over HTTP, and whatever a fence device is told,
// counts as the controller's doing. [World.Violations] lists the promises it has
// broken, checked at each change. At the end of a run [World.Settled] lists
// lost intent and [World.Stranded] the servers that should run and do not.
// [World.Waive] excuses acts on one host, and [World.AllowForcedStops] stops of
// running servers. [World.Hosts], [World.Servers], [World.Groups] and
// [World.Events] show what really happened, beside what Nova says.
//
// # Limits
//
// There are no networks, nested providers, resizes or post-copy, a volume is
// only a count, and every server is the one tenant's. Replies hold the fields that a
// recovery reads, in the shapes of Nova 2.53 and later. The suite in
// e2e/contract runs the same tests against this package and a real Nova.
package sim
