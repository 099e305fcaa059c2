package cli

// initCommands puts init in root.
func (a *app) initCommands() commands { return commands{} }
