package kube

import (
	"cmp"
	"context"
	"strings"
	"time"
)

// maxMessage is the limit in bytes of the events.k8s.io API, which serves the same objects.
const maxMessage = 1024

// Event is something that happened to an object.
type Event struct {
	Namespace, APIVersion, Kind, Name string // of the object
	Component, Instance               string // that reports it
	Type                              string // Normal or Warning
	Reason, Message                   string
	At                                time.Time // zero is now
}

type eventObject struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		GenerateName string `json:"generateName"`
	} `json:"metadata"`
	Object struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Namespace  string `json:"namespace"`
		Name       string `json:"name"`
	} `json:"involvedObject"`
	Source struct {
		Component string `json:"component"`
	} `json:"source"`
	Component string    `json:"reportingComponent"`
	Instance  string    `json:"reportingInstance"`
	Type      string    `json:"type"`
	Reason    string    `json:"reason"`
	Message   string    `json:"message"`
	Count     int       `json:"count"`
	First     time.Time `json:"firstTimestamp"`
	Last      time.Time `json:"lastTimestamp"`
}

// CreateEvent records a core/v1 event, cutting a long message short. It needs
// only the verb create on events.
func (c *Client) CreateEvent(ctx context.Context, e Event) error {
	at := cmp.Or(e.At, time.Now()).UTC().Truncate(time.Second)
	message := strings.ToValidUTF8(e.Message[:min(len(e.Message), maxMessage)], "")
	o := eventObject{APIVersion: "v1", Kind: "Event", Type: e.Type, Reason: e.Reason, Message: message, Count: 1, First: at, Last: at}
	o.Metadata.GenerateName = e.Name + "-"
	o.Object.APIVersion, o.Object.Kind, o.Object.Namespace, o.Object.Name = e.APIVersion, e.Kind, e.Namespace, e.Name
	o.Source.Component, o.Component, o.Instance = e.Component, e.Component, e.Instance
	_, err := Create(ctx, c, Ref{Version: "v1", Resource: "events", Namespace: e.Namespace}, o)
	return err
}
