// Package dialect holds the words that InstanceHA reads and writes in Nova.
package dialect

import "lifeboat/internal/compute/marks"

// InstanceHA returns them.
func InstanceHA() marks.Dialect {
	return marks.Dialect{
		Name: "instanceha",
		Markers: []marks.Marker{
			{Stage: marks.Recovering, Prefix: "instanceha evacuation: "},
			{Stage: marks.Recovering, Prefix: "instanceha evacuation (kdump): ", Kdump: true},
			{Stage: marks.Recovering, Prefix: "instanceha evacuation (recovered): "},
			{Stage: marks.Complete, Prefix: "instanceha evacuation complete: "},
			{Stage: marks.Complete, Prefix: "instanceha evacuation complete (kdump): ", Kdump: true},
			// InstanceHA's own FAILED asks for a repair by hand, so only ours is carried on.
			{Stage: marks.Failed, Prefix: "instanceha evacuation FAILED: ", Suffix: " (lifeboat)"},
		},
		Stamp:        "2006-01-02T15:04:05.000000-07:00",
		LockReason:   "instanceha-evacuation",
		Priority:     "instanceha:restart_priority",
		RestartGroup: "instanceha:restart_group",
		MaxFailures:  "instanceha:max_failures",
	}
}
