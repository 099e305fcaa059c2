package config

// LoadStore reads a file for its store alone, so it needs no role, and none of a role's secrets.
// named is false if the file has neither a store nor a role that would use the default one.
func LoadStore(path string) (c Config, named bool, err error) {
	d, data, err := open(path)
	if err != nil {
		return Config{}, false, err
	}
	if root := d.document(data); root != nil {
		c = d.config(*root)
		if _, named = d.origins["store"]; named || c.NeedsStore() {
			_, problems := c.storeOpener()
			d.locate(problems)
			named = true
		}
	}
	return c, named, d.report()
}
