package check

import (
	"cmp"
	"slices"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
	"lifeboat/internal/snapshot"
)

// chosen are the mover's codes for a server that stays because someone wants it to, or that is not running anyway.
var chosen = []string{move.NotSelected, "stopped", "recovery-action", "in-place", "owner-request", "was-in-error", "never-ran", "state"}

var noRoom = map[placement.Rule]string{
	placement.Capacity: "if its host failed, no other would have room for it",
	placement.Pin:      "if its host failed, no other in the zone to which Nova pins it would have room",
	placement.Group:    "if its host failed, its server group's policy would keep it down",
	placement.Storage:  "if its host failed, no other that reaches its disks would have room",
	placement.Domain:   "if its host failed, no other in its fault domain would have room, and it may not leave",
}

var (
	resized = reason.New("resized", "its resize is not confirmed, and Nova cannot evacuate it until it is").
		Fix("run `openstack server resize confirm SERVER`")
	imageTPM    = reason.New("vtpm", "Nova cannot evacuate a server with a vTPM")
	passthrough = reason.New("passthrough", "it needs a PCI device or an accelerator, and Lifeboat cannot tell whether another host has one free").
			Fix("keep such a device free on another host, then add passthrough to check.accept")
	encrypted = reason.New("encrypted-volume", "it has an encrypted volume, whose key Nova fetches as Lifeboat's user when it evacuates").
			Fix("let that user read the key in Barbican, then add encrypted-volume to check.accept")
	rebuilt = reason.New("rebuilt", "it would come back with a fresh disk from its image, as its tag allows")
)

const vtpmRemedy = "give it a spare in the application, or accept that it waits for its host by adding vtpm to check.accept"

// judgeServers lists under each cause the servers that it concerns. Those of an unprotected host are not listed again.
func (a *analysis) judgeServers(s *site, sv *move.Survey, h *Host, host fate, prospects []move.Prospect) {
	slices.SortFunc(prospects, func(a, b move.Prospect) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ServerID, b.ServerID))
	})
	for _, p := range prospects {
		server := Server{ID: p.ServerID, Name: p.Name, Host: s.Name, Protection: Protected}
		own, detail := a.judgeServer(sv.Servers[p.ServerID], p)
		if own.severity != "" && !s.Unprotected {
			a.AddFor(own.severity, own.why, Servers, Subject{Name: p.Name, ID: p.ServerID, Host: s.Name, Detail: detail})
		}
		if p.Rule != "" {
			a.stranded[p.ServerID], h.Stranded = true, h.Stranded+1
		}
		server.Why = own.why
		if own.why == rebuilt {
			own = fate{}
		}
		if cmp.Or(own, host).severity != "" && snapshot.Runs(sv.Servers[p.ServerID]) {
			// Room is judged again for the whole domain.
			a.ends[p.ServerID] = p.Rule == "" && own.dooms() || host.dooms()
		}
		switch own = cmp.Or(own, host); own.severity {
		case Trouble:
			server.Protection, server.Why = Unprotected, own.why
		case Note:
			server.Protection, server.Why = Excluded, own.why
		}
		h.Tally.add(server.Protection)
		a.cloud.Tally.add(server.Protection)
		a.cloud.Servers = append(a.cloud.Servers, server)
	}
}

func (t *Tally) add(p Protection) {
	switch p {
	case Protected:
		t.Protected++
	case Excluded:
		t.Excluded++
	case Unprotected:
		t.Unprotected++
	}
}

// judgeServer takes the mover's answer, and adds what the mover would learn only from a failed request.
func (a *analysis) judgeServer(s inventory.Server, p move.Prospect) (_ fate, detail string) {
	why := p.Reason
	switch {
	case p.Rule != "":
		return fate{severity: Trouble, why: reason.Reason{Code: string(p.Rule), Text: noRoom[p.Rule], Remedy: withoutPromise(why.Remedy)}}, why.Text
	case why.Code == "state" && s.State == inventory.Resized:
		return fate{severity: Trouble, why: resized}, ""
	case p.Status != move.Queued && slices.Contains(chosen, why.Code):
		// The mover's remedies for these are for a host that is dead.
		return fate{severity: Note, why: reason.Reason{Code: why.Code, Text: why.Text}}, ""
	case why.Code == imageTPM.Code, p.Status == move.Queued && a.images[s.ImageID].Properties["hw_tpm_version"] != "":
		return fate{severity: Trouble, why: imageTPM.Fix(vtpmRemedy)}, ""
	case p.Status != move.Queued:
		return fate{severity: Trouble, why: why}, ""
	case cmp.Or(s.Flavor.Specs["pci_passthrough:alias"], s.Flavor.Specs["accel:device_profile"]) != "":
		return fate{severity: Trouble, why: passthrough, tried: true}, "flavor " + s.Flavor.Name
	case a.Encrypted[s.ID]:
		return fate{severity: Trouble, why: encrypted, tried: true}, ""
	case a.Outlook.Env.LosesDiskAt(s, p.Dest):
		return fate{severity: Note, why: rebuilt}, ""
	}
	return fate{}, ""
}

// withoutPromise drops what holds only for a server that is waiting already.
func withoutPromise(remedy string) string {
	if remedy == placement.AddRoom {
		return "free or add room"
	}
	return remedy
}
