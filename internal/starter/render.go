package starter

import (
	"fmt"
	"strconv"
	"strings"

	"lifeboat/internal/config"
)

const introduction = `# A starting point from ` + "`lifeboat init`" + `. What is left out has its default.
# Next: decide shared_storage below, then run ` + "`lifeboat check`" + `.

# Each host's BMC. A host without one is watched, and never recovered.
# With a wrong entry Lifeboat would power off another machine, so prove each
# with ` + "`lifeboat host fence-test HOST`" + `.
`

const exampleDefaults = `# Put the BMCs' password in a file of mode 0600, and fill in each address.
# fence_defaults: {agent: ipmi, username: admin, password_file: secrets/bmc}
fencing:
`

const storageAdvice = `  # DECIDE: which hosts keep instance disks on one Ceph or NFS? Nova does not say.
  # List their aggregates, or write [all]. While the list is empty, only servers
  # on volumes are moved, and the others restart when their host returns. If you
  # list a host whose disks are local, a recovery replaces them with the image.
`

const tuning = `  shared_storage: []

  # detect:
  #   silent_for: 20s   # probes and Nova all silent this long: the host has failed
  #   max_down: 50%     # with more hosts down than this, nothing is fenced
  # recover:
  #   stopped: leave    # stopped servers stay where they are
  #   rejoin: true      # a host that returns is put back in service
`

// comment keeps text from the cloud on one line, whatever it holds.
func comment(b *strings.Builder, indent, text string) {
	fmt.Fprintf(b, "%s# %s\n", indent, strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return '?'
	}, text))
}

func render(c config.Config, cloud string, r Result) string {
	var b strings.Builder
	b.WriteString(introduction)
	if len(c.Fencing) > 0 {
		b.Write(config.Marshal(c))
	} else {
		b.WriteString(exampleDefaults)
	}
	for _, host := range r.Unfenced {
		comment(&b, "  ", host+": BMC_ADDRESS")
	}
	if len(r.Warnings) > 0 {
		b.WriteString("\n")
	}
	for _, warning := range r.Warnings {
		comment(&b, "", "ATTENTION: "+warning.String())
	}
	b.WriteString("\ncompute:\n")
	if cloud != "" {
		fmt.Fprintf(&b, "  cloud: %q   # from clouds.yaml\n\n", cloud)
	}
	b.WriteString(storageAdvice)
	if len(r.Aggregates) > 0 {
		comment(&b, "  ", "This cloud's aggregates: "+strings.Join(r.Aggregates, ", "))
	}
	b.WriteString(tuning)
	return b.String()
}
