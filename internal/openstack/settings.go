package openstack

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// value is one setting, and the file and line or the variable that gave it.
type value struct{ text, origin string }

// settings is one cloud's configuration, merged from its sources. Readers note
// problems and go on, so that all are reported at once.
type settings struct {
	source    string
	top, auth map[string]item // from files
	env       func(key string) value
	problems  []error
}

func (s *settings) problem(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if !slices.ContainsFunc(s.problems, func(e error) bool { return e.Error() == err.Error() }) {
		s.problems = append(s.problems, err)
	}
}

func (s *settings) err() error { return errors.Join(s.problems...) }

// overlay lays one cloud's entry over what was read before.
func (s *settings) overlay(cloud item) {
	top, err := cloud.settings("a cloud")
	auth, authErr := top["auth"].settings("auth")
	if err := errors.Join(err, authErr); err != nil {
		s.problem("%w", err)
	}
	maps.Copy(s.top, top)
	maps.Copy(s.auth, auth)
}

func isSecret(key string) bool { return key == "password" || key == "application_credential_secret" }

// scalar reads the text as written, so that a password of 0123 keeps its zero.
func (s *settings) scalar(key string, i item) value {
	switch {
	case i.node == nil:
		return value{}
	case i.node.Kind != yaml.ScalarNode, !strings.HasPrefix(i.node.ShortTag(), "!!"), i.node.Anchor != "" && i.node.Value == "":
		s.problem("%s: %s must be plain text; %s", i, key, quoteAdvice)
		return value{}
	case i.node.ShortTag() == "!!null":
		return value{}
	case isSecret(key):
		return value{i.node.Value, i.String()}
	}
	return value{strings.TrimSpace(i.node.Value), i.String()}
}

func first(values ...value) value {
	for _, v := range values {
		if v.text != "" {
			return v
		}
	}
	return value{}
}

// get returns the first key that is set. A variable beats the files.
func (s *settings) get(keys ...string) value {
	var found []value
	for _, key := range keys {
		found = append(found, s.env(key), s.scalar(key, s.top[key]), s.scalar(key, s.auth[key]))
	}
	return first(found...)
}

// scope is get for projects and domains, where the client lets the files' auth beat a variable.
func (s *settings) scope(keys ...string) string {
	var found []value
	for _, key := range keys {
		found = append(found, s.scalar(key, s.auth[key]), s.get(key))
	}
	return first(found...).text
}

func (s *settings) flag(key string, otherwise bool) bool {
	v := s.get(key)
	switch strings.ToLower(v.text) {
	case "true", "yes", "on", "1":
		return true
	case "false", "no", "off", "0":
		return false
	case "":
	default:
		s.problem("%s: %s must be true or false; a CA's path goes in cacert", v.origin, key)
	}
	return otherwise
}

func (s *settings) missing(key string) {
	s.problem("%s has no %s; set auth.%[2]s in clouds.yaml or secure.yaml, or %s", s.source, key, variable(key))
}

func variable(key string) string { return "OS_" + strings.ToUpper(key) }

// fromVariables reads the variables whose keys pass the filter.
func fromVariables(getenv func(string) string, allowed func(key string) bool) func(string) value {
	return func(key string) value {
		if !allowed(key) {
			return value{}
		}
		// An openrc file saved on Windows leaves a carriage return on each value.
		text := strings.TrimSuffix(getenv(variable(key)), "\r")
		if !isSecret(key) {
			text = strings.TrimSpace(text)
		}
		return value{text, variable(key)}
	}
}

// overridesFile reports whether the client applies a key's variable to a cloud from a file.
func overridesFile(key string) bool {
	perService := slices.ContainsFunc(called, func(s service) bool { return strings.HasPrefix(key, s.kind+"_") })
	return !perService && !slices.Contains([]string{"insecure", "verify", "endpoint_type"}, key)
}

// region picks one of the cloud's regions and lays its own values over the cloud's.
func (s *settings) region() string {
	type entry struct {
		name   string
		values item
	}
	key := "regions"
	if s.top[key].node == nil {
		key = "region_name"
	}
	var known []entry
	if listed := s.top[key]; listed.node != nil && listed.node.Kind == yaml.SequenceNode {
		for _, node := range listed.node.Content {
			region := listed.child(node)
			fields, err := region.settings("a region")
			if err != nil {
				fields = map[string]item{"name": region}
			}
			known = append(known, entry{s.scalar(key, fields["name"]).text, fields["values"]})
		}
	} else if text := first(s.scalar(key, listed), s.scalar(key, s.auth[key])).text; text != "" {
		for name := range strings.SplitSeq(text, ",") {
			known = append(known, entry{name: strings.TrimSpace(name)})
		}
	}

	asked := s.env("region_name").text
	for _, region := range known {
		if asked == "" || asked == region.name {
			s.overlay(region.values)
			return region.name
		}
	}
	if len(known) > 0 {
		names := convert(known, func(e entry) string { return e.name })
		s.problem("OS_REGION_NAME is %q, but %s has only the regions %q; unset it, or name one of them", asked, s.source, names)
	}
	return asked
}
