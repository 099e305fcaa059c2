package kubetest

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

const (
	auditLog    = "audit.log"
	auditPolicy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
		"rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]}`
)

// Request is one as RBAC sees it.
type Request struct{ Verb, Group, Resource, Namespace, Name string }

func userName(namespace, account string) string {
	return "system:serviceaccount:" + namespace + ":" + account
}

// Requests reads from the server's audit log what a service account has been allowed and refused.
func (c *Cluster) Requests(t testing.TB, namespace, account string) (allowed, refused []Request) {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(c.dir, auditLog))
	must(t, err)
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var e struct {
			Verb        string
			User        struct{ Username string }
			ObjectRef   struct{ APIGroup, Resource, Namespace, Name string }
			Annotations struct {
				Decision string `json:"authorization.k8s.io/decision"`
			}
		}
		must(t, json.Unmarshal(line, &e))
		switch r := (Request{e.Verb, e.ObjectRef.APIGroup, e.ObjectRef.Resource, e.ObjectRef.Namespace, e.ObjectRef.Name}); {
		case e.User.Username != userName(namespace, account):
		case e.Annotations.Decision == "allow":
			allowed = append(allowed, r)
		default:
			refused = append(refused, r)
		}
	}
	return allowed, refused
}
