package sim

import (
	"maps"
	"net/http"
	"time"
)

// tokenCacheTime is how long a service trusts a token without asking Keystone again.
const tokenCacheTime = 5 * time.Minute

type token struct {
	actor              actor
	expires, validated time.Time
}

var errUnauthorized = refuse(http.StatusUnauthorized, "The request you have made requires authentication.")

func (a actor) user() string { return pick(a == tenant, TenantName, Username) }

func (w *World) keystoneRoutes() []route {
	return []route{{"POST " + AuthPath + "/auth/tokens", anyone, w.logIn}, {"GET " + AuthPath + "/auth/tokens", anyone, w.validate}}
}

// holder is what Keystone says of whoever has the token.
func (t *token) holder() object {
	name := t.actor.user()
	return object{
		"user":    object{"id": uuid("user", name), "name": name},
		"project": object{"id": uuid("project", name), "name": name},
		"roles":   []object{{"name": pick(t.actor == tenant, "member", "admin")}},
	}
}

// validate serves only a token that vouches for itself.
func (w *World) validate(r *request) (reply, error) {
	id := r.Header.Get("X-Subject-Token")
	if t := w.tokens[id]; t != nil && w.now.Before(t.expires) && id == r.Header.Get("X-Auth-Token") {
		return reply{http.StatusOK, object{"token": t.holder()}}, nil
	}
	return reply{}, errUnauthorized
}

func (w *World) logIn(r *request) (reply, error) {
	var body struct {
		Auth struct {
			Identity struct {
				Password struct {
					User struct{ Name, Password string }
				}
			}
			Scope struct{ Project struct{ Name string } }
		}
	}
	if err := r.decode(&body); err != nil {
		return reply{}, err
	}
	user := body.Auth.Identity.Password.User
	t := &token{actor: pick(user.Name == TenantName, tenant, controller), expires: w.now.Add(w.opt.TokenLife)}
	// Each user's project bears the user's name.
	if user.Name != t.actor.user() || user.Password != Password || body.Auth.Scope.Project.Name != user.Name {
		return reply{}, errUnauthorized
	}
	maps.DeleteFunc(w.tokens, func(_ string, t *token) bool { return w.now.After(t.expires) })
	id := uuid("token", w.next())
	w.tokens[id] = t
	r.header.Set("X-Subject-Token", id)

	entry := func(kind, path string) object {
		return object{"type": kind, "endpoints": mapped([]string{"public", "internal", "admin"}, func(iface string) object {
			return object{"interface": iface, "region": "regionOne", "region_id": "regionOne", "url": r.origin() + path}
		})}
	}
	const layout = "2006-01-02T15:04:05.000000Z"
	issued := t.holder()
	issued["issued_at"], issued["expires_at"] = w.novaTime(w.now).Format(layout), w.novaTime(t.expires).Format(layout)
	issued["catalog"] = []object{
		entry("identity", AuthPath), entry("compute", novaPath), entry("placement", placementPath), entry("image", glancePath),
	}
	return reply{http.StatusCreated, object{"token": issued}}, nil
}

func (w *World) authorize(r *request, need access) error {
	t := w.tokens[r.Header.Get("X-Auth-Token")]
	if t == nil || !w.now.Before(t.expires) {
		return errUnauthorized
	}
	if w.now.Sub(t.validated) >= tokenCacheTime {
		if w.parts[Keystone] != Up {
			return refuse(http.StatusServiceUnavailable, "The Keystone service is temporarily unavailable.")
		}
		t.validated = w.now
	}
	r.by.actor = t.actor
	return r.need(need)
}

func (r *request) need(level access) error {
	if level == admins && r.by.actor == tenant {
		return refuse(http.StatusForbidden, "Policy doesn't allow this to be performed.")
	}
	return nil
}
