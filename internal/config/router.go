package config

// Router configures the router role.
type Router struct{}

func (d *decoder) router(v value) *Router {
	d.fail(v, "this version of Lifeboat does not support it", "remove the key")
	return nil
}

func (ps *Problems) router(Config) {}

func routerSection(*Router) pairs { return nil }
