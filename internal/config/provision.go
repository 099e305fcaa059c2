package config

// Provision configures the provision role.
type Provision struct{}

func (d *decoder) provision(v value) *Provision {
	d.fail(v, "this version of Lifeboat does not support it", "remove the key")
	return nil
}

func (ps *Problems) provision(Config) {}

func provisionSection(*Provision) pairs { return nil }
