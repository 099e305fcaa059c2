package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/inventory"
)

// object keeps its members raw, because decoding into a struct would pass null, and keys in any case, which Nova refuses.
type object map[string]json.RawMessage

// readUpdate checks a request's form. The controller judges its values.
func readUpdate(w http.ResponseWriter, r *http.Request, v microversion) (u groups.Update, _ *fault) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return u, faultf(http.StatusRequestEntityTooLarge, "the body is over the limit of %d KiB; send only the fields to change", maxRequest>>10)
	}
	var outer map[string]object
	if err != nil || json.Unmarshal(body, &outer) != nil || len(outer) != 1 || outer["server_group"] == nil {
		return u, faultf(http.StatusBadRequest, `Malformed request body; send {"server_group": {...}} as JSON`)
	}
	fields := outer["server_group"]
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if err := readField(&u, key, fields[key], v); err != nil {
			return u, faultf(http.StatusBadRequest, "Invalid input for field/attribute %.64q: %v", key, err)
		}
	}
	if u.Name == nil && u.Policy == nil && u.MaxPerHost == nil {
		return u, faultf(http.StatusBadRequest, "the request changes nothing; give a name, a policy or rules")
	}
	return u, nil
}

func readField(u *groups.Update, key string, raw json.RawMessage, v microversion) error {
	switch {
	case key == "name":
		return readValue(raw, &u.Name, "text")
	case key == "force":
		return readValue(raw, &u.Force, "true or false")
	case key == "policy" && v >= rulesVersion:
		return readValue(raw, &u.Policy, "text")
	case key == "rules" && v >= rulesVersion:
		return readRules(raw, u)
	case key == "policies" && v < rulesVersion:
		return readPolicies(raw, u, v)
	case v < rulesVersion:
		return fmt.Errorf("version 2.%d takes name, policies and force; for policy and rules send %s: compute 2.64", v, versionHeader)
	}
	return fmt.Errorf("version 2.%d takes name, policy, rules and force", v)
}

func readValue[T any](raw json.RawMessage, to *T, want string) error {
	if string(raw) == "null" || json.Unmarshal(raw, to) != nil {
		return errors.New("it must be " + want)
	}
	return nil
}

func readPolicies(raw json.RawMessage, u *groups.Update, v microversion) error {
	var policies []inventory.GroupPolicy
	if json.Unmarshal(raw, &policies) != nil || len(policies) != 1 {
		return errors.New("it must be a list of one policy")
	}
	u.Policy = &policies[0]
	if v < softVersion && strings.HasPrefix(string(*u.Policy), "soft-") {
		return errors.New("soft policies need version 2.15 or later")
	}
	return nil
}

func readRules(raw json.RawMessage, u *groups.Update) error {
	const want = `{"max_server_per_host": N} with N a whole number from 1, or {} for no rule`
	var rules map[string]json.Number // Nova takes the number quoted too
	if err := readValue(raw, &rules, want); err != nil {
		return err
	}
	u.MaxPerHost = new(int)
	if len(rules) == 0 {
		return nil
	}
	most, err := strconv.ParseInt(rules["max_server_per_host"].String(), 10, 32)
	if err != nil || most < 1 || len(rules) > 1 {
		return errors.New("it must be " + want)
	}
	*u.MaxPerHost = int(most)
	return nil
}
