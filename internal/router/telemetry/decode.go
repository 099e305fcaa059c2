package telemetry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"lifeboat/internal/router"
)

// The sensor paths of VRRP sessions.
const (
	PathIPv4 = "Cisco-IOS-XR-ipv4-vrrp-oper:vrrp/ipv4/virtual-routers/virtual-router"
	PathIPv6 = "Cisco-IOS-XR-ipv4-vrrp-oper:vrrp/ipv6/virtual-routers/virtual-router"
)

// Field numbers of MdtDialoutArgs, Telemetry and TelemetryField.
const (
	argsData, argsErrors, argsTotalSize                             = 2, 3, 4
	msgNode, msgSubscription, msgPath, msgRows, msgCompact          = 1, 3, 6, 11, 12
	nodeName, nodeString, nodeUint32, nodeUint64, nodeKids, nodeDel = 2, 5, 7, 8, 15, 16
)

// Each is far above what a router sends: an interface's name, a message's rows in JSON, and a row's keys.
const maxName, maxRows, maxKeys = 128, 1 << 14, 16

// message is one Telemetry, in either encoding.
type message struct {
	node, subscription, path string
	reports                  []router.Report
	// badRows counts rows that were left out, and badRow says why the last was.
	badRows int
	badRow  error
}

func (m *message) isVRRP() bool { return m.path == PathIPv4 || m.path == PathIPv6 }

// row is the few leaves that matter.
type row struct {
	iface, state string
	vrid         uint64
	deleted      bool
}

func (m *message) add(r row, err error) {
	report := router.Report{Session: router.SessionID{Interface: r.iface, VRID: int(r.vrid), IPv6: m.path == PathIPv6}, State: router.Backup}
	switch {
	case err != nil:
	case r.iface == "" || len(r.iface) > maxName || r.iface != router.Printable(r.iface) || r.vrid < 1 || r.vrid > 255:
		err = errors.New("a row lacks a valid interface-name or virtual-router-id")
	case r.deleted:
		report.State = router.Unknown
	case r.state == "":
		err = fmt.Errorf("the row of %s has no vrrp-state", report.Session)
	case r.state == "state-master":
		report.State = router.Master
	}
	if err != nil {
		m.badRows, m.badRow = m.badRows+1, err
		return
	}
	m.reports = append(m.reports, report)
}

// decode reads rows only on the paths of VRRP.
func decode(data []byte) (message, error) {
	// As protobuf this byte would open a group, which Telemetry does not have.
	if len(data) > 0 && data[0] == '{' {
		return decodeJSON(data)
	}
	var m message
	compact := false
	err := walk(data, func(f field) {
		switch f.number {
		case msgNode:
			m.node = string(f.bytes)
		case msgSubscription:
			m.subscription = string(f.bytes)
		case msgPath:
			m.path = string(f.bytes)
		case msgCompact:
			compact = len(f.bytes) > 0
		}
	})
	if err != nil || !m.isVRRP() {
		return m, err
	}
	if compact {
		return m, errors.New("it is compact GPB; set `encoding self-describing-gpb` on the router")
	}
	return m, walk(data, func(f field) {
		if f.number == msgRows {
			m.add(decodeRow(f.bytes))
		}
	})
}

// decodeRow goes two levels down and no further, however deep the message is.
func decodeRow(data []byte) (row, error) {
	var r row
	var failure error
	var visit func(data []byte, parent string, depth int)
	visit = func(data []byte, parent string, depth int) {
		var name, text []byte
		var number uint64
		err := walk(data, func(f field) {
			switch f.number {
			case nodeName:
				name = f.bytes
			case nodeString:
				text = f.bytes
			case nodeUint32, nodeUint64:
				number = f.varint
			case nodeDel:
				r.deleted = r.deleted || depth == 0 && f.varint != 0
			}
		})
		switch {
		case err != nil:
			failure = err
		case depth < 2:
			section := string(name)
			_ = walk(data, func(f field) { // it has just been walked
				if f.number == nodeKids {
					visit(f.bytes, section, depth+1)
				}
			})
		case parent == "keys" && string(name) == "interface-name":
			r.iface = string(text)
		case parent == "keys" && string(name) == "virtual-router-id":
			r.vrid = number
		case parent == "content" && string(name) == "vrrp-state":
			r.state = string(text)
		}
	}
	visit(data, "", 0)
	return r, failure
}

type field struct {
	number protowire.Number
	bytes  []byte
	varint uint64
}

var errNotProtobuf = errors.New("it is neither GPB nor JSON; check what sends to this port")

// walk passes on the fields of one protobuf message, without going into them.
func walk(data []byte, each func(field)) error {
	for len(data) > 0 {
		number, kind, n := protowire.ConsumeTag(data)
		if n < 0 {
			return errNotProtobuf
		}
		f := field{number: number}
		switch data = data[n:]; kind {
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(data)
		case protowire.VarintType:
			f.varint, n = protowire.ConsumeVarint(data)
		case protowire.Fixed32Type, protowire.Fixed64Type:
			n = protowire.ConsumeFieldValue(number, kind, data)
		default:
			n = -1
		}
		if n < 0 {
			return errNotProtobuf
		}
		data = data[n:]
		each(f)
	}
	return nil
}

func decodeJSON(data []byte) (message, error) {
	var doc struct {
		Node         string          `json:"node_id_str"`
		Subscription string          `json:"subscription_id_str"`
		Path         string          `json:"encoding_path"`
		Rows         json.RawMessage `json:"data_json"`
	}
	err := json.Unmarshal(data, &doc)
	m := message{node: doc.Node, subscription: doc.Subscription, path: doc.Path}
	var rows []json.RawMessage
	if err == nil && m.isVRRP() && doc.Rows != nil {
		rows, err = elements(doc.Rows, maxRows)
	}
	if err != nil {
		return m, fmt.Errorf("it is not telemetry in JSON: %s", router.Printable(err.Error()))
	}
	for _, raw := range rows {
		m.add(decodeJSONRow(raw))
	}
	return m, nil
}

// elements splits a list. Unbounded, one of tiny values would take a hundred times its size.
func elements(list json.RawMessage, most int) (all []json.RawMessage, err error) {
	in := json.NewDecoder(bytes.NewReader(list))
	if open, err := in.Token(); err != nil || open != nil && open != json.Delim('[') {
		return nil, errors.New("a list is expected")
	}
	for err == nil && in.More() {
		if len(all) == most {
			return nil, fmt.Errorf("a list has more than %d entries", most)
		}
		all = append(all, nil)
		err = in.Decode(&all[len(all)-1])
	}
	return all, err
}

type jsonKeys struct {
	Interface string      `json:"interface-name"`
	VRID      json.Number `json:"virtual-router-id"`
}

func decodeJSONRow(data []byte) (row, error) {
	var doc struct {
		Keys    json.RawMessage `json:"keys"`
		Delete  bool            `json:"delete"`
		Content struct {
			State string `json:"vrrp-state"`
		} `json:"content"`
	}
	err := json.Unmarshal(data, &doc)
	// By release, keys is one object or a list with an object for each key.
	var keys jsonKeys
	parts := []json.RawMessage{doc.Keys}
	if err == nil && len(doc.Keys) > 0 && doc.Keys[0] == '[' {
		parts, err = elements(doc.Keys, maxKeys)
	}
	for _, part := range parts {
		if err == nil {
			err = json.Unmarshal(part, &keys)
		}
	}
	if err != nil {
		return row{}, errors.New("a row's keys or content have the wrong form")
	}
	vrid, _ := strconv.ParseUint(keys.VRID.String(), 10, 64) // what fails here is out of range
	return row{iface: keys.Interface, vrid: vrid, state: doc.Content.State, deleted: doc.Delete}, nil
}
