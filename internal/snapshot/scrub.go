package snapshot

import (
	"slices"
	"strings"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/dropin/instanceha/dialect"
)

// Tenants keep passwords in metadata, properties, tags and lock reasons, so only what Lifeboat reads is kept.

var (
	native, instanceHA = marks.Native(), dialect.InstanceHA()

	markKeys = []string{
		native.Priority, native.RestartGroup, native.MaxFailures, instanceHA.Priority, instanceHA.RestartGroup, instanceHA.MaxFailures,
		"lifeboat:restart_crashed", "lifeboat:recovery_action", "lifeboat:fault_domain",
	}
	flavorKeys = []string{
		"hw:cpu_policy", "hw:tpm_version", "hw:tpm_secret_security", "hw:mem_encryption",
		"accel:device_profile", "pci_passthrough:alias",
	}
)

func isMark(key string) bool { return slices.Contains(markKeys, key) }

func isImageRule(key string) bool { return key == "hw_tpm_version" }

func isFlavorRule(key string) bool {
	return isMark(key) || slices.Contains(flavorKeys, key) || strings.HasPrefix(key, "resources:") || strings.HasPrefix(key, "trait:")
}

// keep returns the fields that are read, or that set the tag. It returns nil for none.
func keep(fields map[string]string, tag string, read func(key string) bool) (kept map[string]string) {
	for key, value := range fields {
		if read(key) || marks.Tagged(tag, nil, map[string]string{key: value}) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

func keepTags(tags []string, tag string) []string {
	if marks.Tagged(tag, tags, nil) {
		return []string{tag}
	}
	return nil
}

func scrub(s *inventory.Server, tag string) {
	s.Metadata, s.Tags, s.Flavor.Specs = keep(s.Metadata, tag, isMark), keepTags(s.Tags, tag), keep(s.Flavor.Specs, tag, isFlavorRule)
	if s.LockReason != instanceHA.LockReason {
		s.LockReason = ""
	}
}
