package cli

// rehearseCommands puts snapshot and rehearse in root.
func (a *app) rehearseCommands() commands { return commands{} }
