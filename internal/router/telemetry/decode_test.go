package telemetry

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	dialout "github.com/cisco-ie/nx-telemetry-proto/mdt_dialout"
	cisco "github.com/cisco-ie/nx-telemetry-proto/telemetry_bis"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"

	"lifeboat/internal/router"
)

type node = cisco.TelemetryField

func marshal(m protoadapt.MessageV1) []byte {
	data, err := proto.Marshal(protoadapt.MessageV2Of(m))
	if err != nil {
		panic(err)
	}
	return data
}

func leaf(name, value string) *node {
	return &node{Name: name, ValueByType: &cisco.TelemetryField_StringValue{StringValue: value}}
}

// sessionRow has leaves of other types, and a decoy deeper down, as a router's has.
func sessionRow(iface string, vrid uint32, state string) *node {
	return &node{Timestamp: 1, Fields: []*node{
		{Name: "keys", Fields: []*node{leaf("interface-name", iface), {Name: "virtual-router-id", ValueByType: &cisco.TelemetryField_Uint32Value{Uint32Value: vrid}}}},
		{Name: "content", Fields: []*node{
			{Name: "rate", ValueByType: &cisco.TelemetryField_DoubleValue{DoubleValue: 1.5}},
			{Name: "share", ValueByType: &cisco.TelemetryField_FloatValue{FloatValue: 1.5}},
			leaf("vrrp-state", state), leaf("interface-name", "decoy"),
			{Name: "state-change-history", Delete: true, Fields: []*node{leaf("vrrp-state", "state-master")}},
		}},
	}}
}

func gpb(name, path string, rows ...*node) []byte {
	return marshal(&cisco.Telemetry{NodeId: &cisco.Telemetry_NodeIdStr{NodeIdStr: name}, EncodingPath: path, MsgTimestamp: 1, DataGpbkv: rows})
}

func jsonRows(rows string) []byte {
	return []byte(`{"node_id_str":"xr","collection_id":"7","encoding_path":"` + PathIPv4 + `","data_json":[` + rows + `]}`)
}

func report(vrid int, state router.State) router.Report {
	return router.Report{Session: router.SessionID{Interface: "Hu0", VRID: vrid}, State: state}
}

func deepRow() *node {
	deep := leaf("vrrp-state", "state-backup")
	for range 2000 {
		deep = &node{Name: "content", Fields: []*node{deep}}
	}
	row := sessionRow("Hu0", 1, "state-master")
	row.Fields = append(row.Fields, deep)
	return row
}

var (
	master   = []router.Report{report(1, router.Master)}
	good     = gpb("xr", PathIPv4, sessionRow("Hu0", 1, "state-master"))
	messages = map[string]struct {
		data    []byte
		want    []router.Report
		badRows int
		err     string
	}{
		"states": {data: gpb("xr", PathIPv4, sessionRow("Hu0", 1, "state-master"), sessionRow("Hu0", 2, "state-backup"), sessionRow("Hu0", 255, "state-initial")),
			want: []router.Report{report(1, router.Master), report(2, router.Backup), report(255, router.Backup)}},
		"IPv6": {data: gpb("xr", PathIPv6, sessionRow("Hu0", 1, "state-master")),
			want: []router.Report{{Session: router.SessionID{Interface: "Hu0", VRID: 1, IPv6: true}, State: router.Master}}},
		"a delete":                  {data: gpb("xr", PathIPv4, &node{Delete: true, Fields: sessionRow("Hu0", 1, "").Fields[:1]}), want: []router.Report{report(1, router.Unknown)}},
		"a delete with content":     {data: gpb("xr", PathIPv4, &node{Delete: true, Fields: sessionRow("Hu0", 1, "state-master").Fields}), want: []router.Report{report(1, router.Unknown)}},
		"a name that looks as JSON": {data: gpb(strings.Repeat("x", '{'), PathIPv4, sessionRow("Hu0", 1, "state-master")), want: master},
		"deep nesting":              {data: gpb("xr", PathIPv4, deepRow()), want: master},
		"bad rows among good": {data: gpb("xr", PathIPv4, &node{}, sessionRow("Hu0", 256, "state-master"), sessionRow("Hu0", 2, ""),
			sessionRow("Hu\n0", 1, "state-master"), sessionRow("Hu0", 1, "state-master")), want: master, badRows: 4},
		"another path": {data: gpb("xr", PathIPv4+"/x", sessionRow("Hu0", 1, "state-master"))},
		"compact":      {data: marshal(&cisco.Telemetry{EncodingPath: PathIPv4, DataGpb: &cisco.TelemetryGPBTable{Row: []*cisco.TelemetryRowGPB{{Timestamp: 1}}}}), err: "self-describing-gpb"},
		"cut short":    {data: good[:len(good)-1], err: "neither GPB nor JSON"},
		"JSON":         {data: jsonRows(`{"keys":{"interface-name":"Hu0","virtual-router-id":1},"content":{"vrrp-state":"state-master"}}`), want: master},
		"JSON, listed keys": {data: jsonRows(`{"timestamp":"1","keys":[{"interface-name":"Hu0"},{"virtual-router-id":"1"}],"content":{"vrrp-state":"state-master"}}`),
			want: master},
		"JSON, a delete and bad rows": {data: jsonRows(`7,{"keys":[7]},{},{"keys":{"interface-name":"Hu0","virtual-router-id":1},"delete":true}`),
			want: []router.Report{report(1, router.Unknown)}, badRows: 3},
		"JSON, cut short": {data: []byte(`{"encoding_path":`), err: "not telemetry in JSON"},
	}
)

func TestDecode(t *testing.T) {
	for name, tt := range messages {
		m, err := decode(tt.data)
		if (err != nil) != (tt.err != "") || err != nil && !strings.Contains(err.Error(), tt.err) {
			t.Errorf("%s: error %v, want %q", name, err, tt.err)
		} else if !slices.Equal(m.reports, tt.want) || m.badRows != tt.badRows {
			t.Errorf("%s: %v and %d bad rows, want %v and %d", name, m.reports, m.badRows, tt.want, tt.badRows)
		}
	}
}

func frame(id int64, total int32, data string) []byte {
	args := marshal(&dialout.MdtDialoutArgs{ReqId: id, TotalSize: total, Data: []byte(data)})
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(args))), args...)
}

func TestFrames(t *testing.T) {
	huge := strings.Repeat("x", maxMessage*3/4)
	for name, tt := range map[string]struct {
		frames [][]byte
		want   string // ! is a message that was skipped
	}{
		"chunks":                 {[][]byte{frame(1, 3, "a"), frame(1, 3, "bc"), frame(1, 3, "def")}, "abc def"},
		"an ID for each chunk":   {[][]byte{frame(1, 3, "a"), frame(2, 3, "bc")}, "abc"},
		"an unfinished message":  {[][]byte{frame(1, 4, "a"), frame(2, 3, "de"), frame(2, 3, "f"), frame(3, 9, "x")}, "def"},
		"chunks past their size": {[][]byte{frame(1, 3, "ab"), frame(1, 3, "cd")}, "!"},
		"a large frame":          {[][]byte{frame(1, 0, huge+huge)}, "!"},
		"large chunks":           {[][]byte{frame(1, int32(2*len(huge)), huge), frame(1, int32(2*len(huge)), huge)}, "!"},
		"a negative size":        {[][]byte{frame(1, -1, "a")}, "!"},
		"compressed":             {[][]byte{{1, 0, 0, 0, 1, 0}}, "!"},
		"garbage":                {[][]byte{{0, 0, 0, 0, 1, 0xff}, {0, 0, 0, 0, 0}}, "!"},
		"the router's own error": {[][]byte{{0, 0, 0, 0, 3, 0x1a, 1, 'e'}}, "!"},
	} {
		in := frames{stream: bytes.NewReader(append(slices.Concat(tt.frames...), frame(9, 0, "next")...))}
		var got []string
		for data, err := in.next(); !errors.Is(err, io.EOF); data, err = in.next() {
			if _, bad := errors.AsType[badMessage](err); bad {
				data = []byte("!")
			}
			got = append(got, string(data))
		}
		if got := strings.Join(got, " "); got != tt.want+" next" {
			t.Errorf("%s: got %.40q, want %q and then the next", name, got, tt.want)
		}
	}
}

// FuzzStream takes its input both as a stream and as one message.
func FuzzStream(f *testing.F) {
	for _, tt := range messages {
		if len(tt.data) < 2000 {
			f.Add(tt.data)
			f.Add(frame(1, int32(len(tt.data)), string(tt.data)))
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		check := func(data []byte) {
			m, _ := decode(data)
			for _, r := range m.reports {
				if id := r.Session; id.VRID < 1 || id.VRID > 255 || id.Interface == "" || strings.ContainsAny(id.Interface, "\n\x1b") || !m.isVRRP() {
					t.Fatalf("decoded %+v on %q", r, m.path)
				}
				if r.State == router.Master && data[0] != '{' && !bytes.Contains(data, []byte("state-master")) {
					t.Fatalf("made up a master: %+v", r)
				}
			}
		}
		check(input)
		for in := (frames{stream: bytes.NewReader(input)}); ; {
			data, err := in.next()
			if _, bad := errors.AsType[badMessage](err); err != nil && !bad {
				return
			}
			check(data)
		}
	})
}
