package config

// ServerGroups configures updates of server groups' policies.
type ServerGroups struct{}

func (d *decoder) serverGroups(v value) ServerGroups {
	d.fail(v, "this version of Lifeboat does not support it", "remove the key")
	return ServerGroups{}
}

func (ps *Problems) serverGroups(Config) {}

func serverGroupsSection(ServerGroups) pairs { return nil }
