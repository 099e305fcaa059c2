package daemon

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/beacon"
)

type noDNS struct{}

func (noDNS) LookupAddr(context.Context, string) ([]string, error) { return nil, errors.New("no DNS") }

func (noDNS) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return nil, errors.New("no DNS")
}

const (
	oldKey, newKey = "an old key of 16+", "a new key of 16+"
	crash          = "\x40\x2a\x30\x1b\x01\x00\x00\x00"
)

func heartbeat(key, host string) string {
	body := append(binary.BigEndian.AppendUint64([]byte("HBV2"), uint64(time.Now().Unix())), host...)
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write(body)
	return string(mac.Sum(body))
}

func (s *site) configurePackets(sections string) {
	s.write("old", hex.EncodeToString([]byte(oldKey)))
	s.write("new", hex.EncodeToString([]byte(newKey)))
	s.configure("compute: {cloud: test, probe: {method: none}, " + sections + "}")
}

// send repeats a packet until it is counted under a result.
func (s *site) send(d *Daemon, kind beacon.Kind, packet string, want beacon.Result) {
	s.Helper()
	conn, err := net.Dial("udp", d.PacketAddress(kind))
	must(s.T, err)
	defer conn.Close()
	counter := beacon.Counter{Kind: kind, Result: want}
	before := d.Packets()[counter]
	eventually(s.T, string(kind)+" "+string(want), func() bool {
		_, _ = conn.Write([]byte(packet))
		return d.Packets()[counter] > before
	})
}

func TestListenerOutlivesAReload(t *testing.T) {
	s := newSite(t)
	s.hasHost.Store(true)
	s.configurePackets("kdump: {listen: '127.0.0.1:0'}, heartbeat: {listen: '127.0.0.1:0', key_file: old}")
	d, _ := s.start()
	first := heartbeat(oldKey, "c1")
	s.send(d, beacon.Heartbeat, first, beacon.Accepted)
	s.send(d, beacon.Heartbeat, heartbeat(newKey, "c2"), beacon.Unsigned)
	s.send(d, beacon.Kdump, crash, beacon.UnknownSource)

	s.configurePackets("kdump: {listen: '127.0.0.1:0', addresses: {c1: 127.0.0.1}}, heartbeat: {listen: '127.0.0.1:0', key_file: new, previous_key_file: old}")
	_, err := d.Reload(t.Context(), s.load)
	must(t, err)
	s.send(d, beacon.Heartbeat, first, beacon.Replayed)
	s.send(d, beacon.Heartbeat, heartbeat(newKey, "c2"), beacon.Accepted)
	s.send(d, beacon.Kdump, crash, beacon.Accepted)
	_, metrics := s.get(d, "/metrics")
	for _, want := range []string{`{kind="heartbeat",result="accepted"} 2`, `{kind="kdump",result="malformed"} 0`} {
		if !strings.Contains(metrics, "\nlifeboat_packets_total"+want+"\n") {
			t.Errorf("no sample %s", want)
		}
	}
	s.write("new", "spoiled")
	eventually(t, "a warning of the key", func() bool { return s.warning("heartbeat-key") != "" })
}

func TestSectionsComeAndGoOnlyAtARestart(t *testing.T) {
	s := newSite(t)
	s.configurePackets("heartbeat: {listen: '127.0.0.1:0', key_file: old}")
	d, _ := s.start()
	s.configurePackets("kdump: {listen: '127.0.0.1:0'}")
	_, err := d.Reload(t.Context(), s.load)
	must(t, err)
	if p := d.compute.adapters.settings.Policy; p.Recover.KdumpWait != 0 || p.Detect.Heartbeats.Timeout != 2*time.Minute {
		t.Errorf("the policy does not match the ports: %+v", p)
	}
	if got := s.warning("restart-needed"); !strings.HasSuffix(got, "compute.heartbeat.listen, compute.kdump.listen") {
		t.Errorf("warning = %q", got)
	}
}

func TestTakenPortStopsTheStart(t *testing.T) {
	s := newSite(t)
	taken, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	s.configurePackets("kdump: {listen: '" + taken.LocalAddr().String() + "'}")
	c, err := s.load()
	must(t, err)
	if _, err := Start(t.Context(), Options{Config: c}); err == nil || !strings.Contains(err.Error(), "cannot listen for kdump") {
		t.Fatalf("Start: %v", err)
	}
	must(t, taken.Close())
	_, stop := s.start()
	stop()
	s.start()
}
