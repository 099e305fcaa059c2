package cli

// fenceTestCommands puts fence-test in hosts.
func (a *app) fenceTestCommands() commands { return commands{} }
