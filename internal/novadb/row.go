package novadb

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"strconv"

	"lifeboat/internal/compute/inventory"
)

// row is a group's three columns, exactly as stored.
type row struct {
	name, policy, rules sql.NullString
}

func text(s string) sql.NullString { return sql.NullString{String: s, Valid: true} }

// rules is the JSON in the column of that name. Nova needs every value to be
// text or a number, and neither shows nor uses the keys that it does not know.
type rules struct {
	MaxPerHost json.Number `json:"max_server_per_host,omitempty"` // Nova writes it quoted
	// Policy and Rules are the columns that Relax found. Rules is nil for NULL.
	Policy string  `json:"lifeboat_policy,omitempty"`
	Rules  *string `json:"lifeboat_rules,omitempty"`
}

const notePattern = `%"lifeboat_policy"%`

var softTwin = map[inventory.GroupPolicy]inventory.GroupPolicy{
	inventory.Affinity:     inventory.SoftAffinity,
	inventory.AntiAffinity: inventory.SoftAntiAffinity,
}

func (r rules) column() sql.NullString {
	data, _ := json.Marshal(r) // text and an integer always encode
	return text(string(data))
}

func rowOf(spec inventory.GroupSpec) row {
	var r rules
	if spec.MaxPerHost > 0 {
		r.MaxPerHost = json.Number(strconv.Itoa(spec.MaxPerHost))
	}
	return row{text(spec.Name), text(string(spec.Policy)), r.column()}
}

// group is a row with its rules read.
type group struct {
	row
	parsed rules
}

func (r row) parse(id string) (group, error) {
	g := group{row: r}
	if r.rules.String != "" && json.Unmarshal([]byte(r.rules.String), &g.parsed) != nil {
		return g, fmt.Errorf("the rules of server group %s are not what Nova writes; correct its row in instance_group_policy", id)
	}
	return g, nil
}

func (g group) spec() inventory.GroupSpec {
	spec := inventory.GroupSpec{Name: g.name.String, Policy: inventory.GroupPolicy(g.policy.String)}
	if spec.Policy == inventory.AntiAffinity { // elsewhere Nova ignores a rule
		spec.MaxPerHost, _ = strconv.Atoi(g.parsed.MaxPerHost.String())
	}
	return spec
}

// relaxed is false once someone else has set another policy: theirs stands.
func (g group) relaxed() bool {
	twin, noted := softTwin[inventory.GroupPolicy(g.parsed.Policy)]
	return noted && string(twin) == g.policy.String
}

func (g group) relax() row {
	twin, hard := softTwin[g.spec().Policy]
	if !hard {
		return g.row
	}
	note := rules{Policy: g.policy.String}
	if g.rules.Valid {
		note.Rules = &g.rules.String
	}
	return row{g.name, text(string(twin)), note.column()}
}

func (g group) original() row {
	if !g.relaxed() {
		return g.row
	}
	found := row{name: g.name, policy: text(g.parsed.Policy)}
	if g.parsed.Rules != nil {
		found.rules = text(*g.parsed.Rules)
	}
	return found
}
