package beacon

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

// The vector is compute-0 at 1700000000, signed with the bytes 00 to 1f.
const (
	hexA   = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
	vector = "48425632000000006553f100636f6d707574652d30be5dba4f114cdbfc99976d5ab6777fd74db0f64596c8498476eafa7d12fdd679"
)

var (
	hexB, hexC       = strings.Repeat("b0", 32), strings.Repeat("c0", 32)
	keyA, keyB, keyC = key(unhex(hexA)), key(unhex(hexB)), key(unhex(hexC))
	vectorTime       = time.Unix(1700000000, 0)
	crash            = unhex("402a301b01000000")
)

func unhex(s string) []byte {
	data, err := hex.DecodeString(s)
	if err != nil {
		panic(err)
	}
	return data
}

func signed(k key, sent int64, host string) []byte {
	body := append(binary.BigEndian.AppendUint64([]byte("HBV2"), uint64(sent)), host...)
	return append(body, k.sign(body)...)
}

func TestKdumpFormat(t *testing.T) {
	for packet, want := range map[string]bool{
		"402a301b01000000": true, "1b302a4000000001": true, "402a301b02000000ff": true,
		"": false, "402a301b010000": false, "402a301c01000000": false, "01000000402a301b": false, vector: false,
	} {
		if got := isKdump(unhex(packet)); got != want {
			t.Errorf("isKdump(%s) = %t", packet, got)
		}
	}
}

func TestHeartbeatFormat(t *testing.T) {
	at, both := vectorTime.Unix(), []key{keyB, keyA}
	for name, c := range map[string]struct {
		packet []byte
		keys   []key
		want   Result
		host   string
	}{
		"vector":        {unhex(vector), []key{keyA}, Accepted, "compute-0"},
		"second key":    {unhex(vector), both, Accepted, "compute-0"},
		"other key":     {unhex(vector), []key{keyB}, Unsigned, ""},
		"no key":        {signed(nil, at, "c"), nil, Unsigned, ""},
		"oldest":        {signed(keyA, at-120, "c"), both, Accepted, "c"},
		"too old":       {signed(keyA, at-121, "c"), both, Stale, ""},
		"newest":        {signed(keyA, at+60, "c"), both, Accepted, "c"},
		"too new":       {signed(keyA, at+61, "c"), both, Stale, ""},
		"overflow":      {signed(keyA, math.MinInt64+at, "c"), both, Stale, ""},
		"forged, stale": {signed(keyC, 0, "c"), both, Unsigned, ""},
		"padded":        {signed(keyA, at, " C_1.Example\x00\x00"), both, Accepted, "c_1.example"},
		"longest":       {signed(keyA, at, strings.Repeat("c", 64)), both, Accepted, strings.Repeat("c", 64)},
		"too long":      {signed(keyA, at, strings.Repeat("c", 65)), both, Malformed, ""},
		"too padded":    {signed(keyA, at, "c"+strings.Repeat(" ", maxHeartbeat)), both, Malformed, ""},
		"no name":       {signed(keyA, at, ""), both, Malformed, ""},
		"blank name":    {signed(keyA, at, "\x00"), both, Malformed, ""},
		"dash at end":   {signed(keyA, at, "c-"), both, Malformed, ""},
		"two lines":     {signed(keyA, at, "c\nd"), both, Malformed, ""},
		"version 1":     {append([]byte("HBV1"), unhex(vector)[4:]...), both, Malformed, ""},
	} {
		if got, result := parseHeartbeat(c.packet, c.keys, vectorTime); result != c.want || got.host != c.host {
			t.Errorf("%s: %q, %s; want %q, %s", name, got.host, result, c.host, c.want)
		}
	}
}

func TestEveryBitIsSigned(t *testing.T) {
	for bit := range 8 * len(unhex(vector)) {
		packet := unhex(vector)
		packet[bit/8] ^= 1 << (bit % 8)
		if _, result := parseHeartbeat(packet, []key{keyA}, vectorTime); result != Unsigned && result != Malformed {
			t.Errorf("with bit %d flipped: %s", bit, result)
		}
	}
}

func FuzzKdump(f *testing.F) {
	f.Add(crash)
	f.Add(unhex("1b302a4000000001"))
	f.Fuzz(func(t *testing.T, data []byte) {
		want := len(data) >= 8 && (bytes.HasPrefix(data, []byte("\x40\x2a\x30\x1b")) || bytes.HasPrefix(data, []byte("\x1b\x30\x2a\x40")))
		if isKdump(data) != want {
			t.Errorf("isKdump(%x) = %t", data, !want)
		}
	})
}

// FuzzHeartbeat also signs its input, to reach what lies behind the signature.
func FuzzHeartbeat(f *testing.F) {
	f.Add(unhex(vector))
	f.Add(unhex(vector)[:21])
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, result := parseHeartbeat(data, []key{keyB}, vectorTime); result != Malformed && result != Unsigned {
			t.Errorf("%x is %s under a key that never signed it", data, result)
		}
		b, result := parseHeartbeat(slices.Concat(data, keyA.sign(data)), []key{keyA}, vectorTime)
		age := vectorTime.Unix() - b.sent
		sound := b.host != "" && len(b.host) <= 64 && strings.Trim(b.host, "abcdefghijklmnopqrstuvwxyz0123456789._-") == "" && age >= -60 && age <= 120
		if result == Unsigned || sound != (result == Accepted) {
			t.Errorf("%x gives %+v, %s", data, b, result)
		}
	})
}
