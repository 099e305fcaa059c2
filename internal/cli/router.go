package cli

import (
	"io"

	"lifeboat/internal/router"
)

func (a *app) routerCommands() commands { return commands{} }

// routerArgs returns the arguments meant by a binary with the name of the router's drop-in, or else nil.
func routerArgs(name string, args []string) []string {
	if name != "xrd-ha-app" {
		return nil
	}
	return append([]string{"as", name}, args...)
}

func printRouterStatus(w io.Writer, _ router.Status, _ bool) { printLine(w, "Router") }
