package cli

import (
	"slices"
	"strings"
)

func (a *app) metal3Commands() commands { return commands{} }

// metal3Args returns the arguments meant by a binary with the name of one of Metal3's scripts, or else nil.
func metal3Args(name string, args []string) []string {
	name = strings.TrimSuffix(name, ".sh")
	if !slices.Contains([]string{"set-static-ip", "refresh-static-ip", "get-resource"}, name) {
		return nil
	}
	return append([]string{"as", name}, args...)
}
