package daemon

import "lifeboat/internal/api"

// rehearseRoutes is called once per term, with l.role.mu held. A follower passes these routes on.
func (l *leader) rehearseRoutes() []api.Route { return nil }
