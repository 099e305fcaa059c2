package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const validateTimeout = 10 * time.Second

// ErrBadToken means that Keystone does not accept a caller's token.
var ErrBadToken = errors.New("the token is not valid")

// tokenShape fits every kind that Keystone issues. Anything else could not go into a header.
var tokenShape = regexp.MustCompile(`^[!-~]+$`)

// Caller is who holds a token.
type Caller struct {
	User string
	// Project is a name. It and ProjectID are empty unless the token is scoped to a project.
	Project   string
	ProjectID string
	// Admin is the admin role on a project or the system. A domain's admin rules no servers.
	Admin bool
	// Member is the member role on Project.
	Member bool
}

// String names the caller for records.
func (c Caller) String() string {
	if c.Project == "" {
		return c.User
	}
	return c.User + " (project " + c.Project + ")"
}

// Validate asks Keystone who holds a token. The token vouches for itself, so
// Lifeboat's own login plays no part, and no error holds it.
func (c *Client) Validate(ctx context.Context, token string) (Caller, error) {
	if !tokenShape.MatchString(token) {
		return Caller{}, ErrBadToken
	}
	ctx, cancel := context.WithTimeout(ctx, validateTimeout)
	defer cancel()
	base := keystone.versioned(c.keys.login.authURL)
	// We do not claim to enforce access rules, so Keystone refuses tokens that have them.
	req, err := request{method: http.MethodGet, path: "/auth/tokens", query: url.Values{"nocatalog": {"1"}}}.build(ctx, base, token)
	if err != nil {
		return Caller{}, err
	}
	req.Header.Set("X-Subject-Token", token)
	resp, err := c.http.Do(req)
	if err != nil {
		return Caller{}, noAnswer(keystone.name, base, err)
	}
	defer resp.Body.Close()
	// A refusal's body can quote the token, so it is never read.
	switch own := resp.Header.Get("X-Openstack-Request-Id") != ""; {
	case resp.StatusCode == http.StatusUnauthorized, resp.StatusCode == http.StatusNotFound && own:
		return Caller{}, ErrBadToken
	case resp.StatusCode != http.StatusOK:
		return Caller{}, errors.New(answered(keystone.name, resp.StatusCode, "",
			"check auth_url, and that the policy identity:validate_token lets users validate their own tokens"))
	}
	var reply struct{ Token tokenRow }
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return Caller{}, keystone.garbled(err)
	}
	if reply.Token.User.Name == "" {
		return Caller{}, keystone.garbled(errNoData)
	}
	return reply.Token.caller(), nil
}

type identityRow struct{ ID, Name string }

type tokenRow struct {
	User struct {
		Name   string
		Domain identityRow
	}
	Project identityRow
	System  struct{ All bool }
	Roles   []identityRow
	// IsAdminProject is set only where the operator has confined the admin role to one project.
	IsAdminProject *bool `json:"is_admin_project"`
}

func (t tokenRow) caller() Caller {
	has := func(role string) bool {
		return slices.ContainsFunc(t.Roles, func(r identityRow) bool { return strings.EqualFold(r.Name, role) })
	}
	onProject := t.Project.ID != ""
	adminScope := t.System.All || onProject && (t.IsAdminProject == nil || *t.IsAdminProject)
	// A name is unique only within its domain.
	user := t.User.Name
	if domain := t.User.Domain; domain.ID != "" && domain.ID != defaultDomain {
		user += "@" + domain.Name
	}
	return Caller{
		User: oneLine(user), Project: oneLine(t.Project.Name), ProjectID: t.Project.ID,
		Admin: adminScope && has("admin"), Member: onProject && has("member"),
	}
}
