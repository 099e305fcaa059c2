package cli

// checkCommands puts check in root. Trouble is exitWith(exitTrouble, nil).
func (a *app) checkCommands() commands { return commands{} }
