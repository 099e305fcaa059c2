package daemon

import (
	"context"
	"errors"

	"lifeboat/internal/role"
	"lifeboat/internal/router"
)

func openRouter(context.Context, env) (role.Reporter[router.Status], reloader, error) {
	return nil, nil, errors.New("this version of Lifeboat has no router role")
}
