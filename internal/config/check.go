package config

// Check says how the daemon repeats its check.
type Check struct{}

func defaultCheck() Check { return Check{} }

func (d *decoder) check(v value) Check {
	c := defaultCheck()
	d.section(v, fields{})
	return c
}

func (ps *Problems) check(Config) {}

func checkSection(Check) pairs { return nil }
