package config

// API configures the listener for commands over TCP.
type API struct{}

func (d *decoder) api(v value) API {
	d.fail(v, "this version of Lifeboat does not support it", "remove the key")
	return API{}
}

func (ps *Problems) api(Config) {}

func apiSection(API) pairs { return nil }
