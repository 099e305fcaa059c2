package cli

import (
	"cmp"
	"io"

	"lifeboat/internal/provision"
)

func printProvisionStatus(w io.Writer, s provision.Status, _ bool) {
	printLine(w, "Provisioning address %s, held by %s", s.Address, cmp.Or(s.Holder, "nobody"))
}
