package fence

// Levels counts them.
func (c *Chain) Levels() int { return len(c.levels) }

// Blind reports that no device of the first level can see the power.
func (c *Chain) Blind() bool { return len(c.levels) > 0 && len(c.levels[0].sighted()) == 0 }
