package beacon

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"regexp"
	"slices"
	"time"
)

const (
	// A kdump packet is a magic number and a version, in the sender's byte order.
	kdumpMagic = 0x1B302A40
	kdumpSize  = 8

	// A heartbeat is a magic word, big-endian Unix seconds, a host name and an HMAC of those.
	heartbeatMagic  = "HBV2"
	heartbeatHeader = len(heartbeatMagic) + 8
	// maxHeartbeat leaves room for a padded name.
	maxHeartbeat = 512

	// A heartbeat's date may be this far behind our clock, or ahead of it.
	maxAge   = 120 * time.Second
	maxAhead = 60 * time.Second
)

var senderName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9._-]{0,62}[a-zA-Z0-9])?$`)

func isKdump(data []byte) bool {
	return len(data) >= kdumpSize && (binary.LittleEndian.Uint32(data) == kdumpMagic || binary.BigEndian.Uint32(data) == kdumpMagic)
}

// beat is what a heartbeat says.
type beat struct {
	host string // in lower case
	sent int64  // Unix seconds
}

// parseHeartbeat reads nothing that a key has not signed, so Stale always means a real sender.
func parseHeartbeat(data []byte, keys []key, now time.Time) (beat, Result) {
	if len(data) <= heartbeatHeader+sha256.Size || len(data) > maxHeartbeat || !bytes.HasPrefix(data, []byte(heartbeatMagic)) {
		return beat{}, Malformed
	}
	body, signature := data[:len(data)-sha256.Size], data[len(data)-sha256.Size:]
	if !slices.ContainsFunc(keys, func(k key) bool { return hmac.Equal(k.sign(body), signature) }) {
		return beat{}, Unsigned
	}
	name := bytes.Trim(body[heartbeatHeader:], "\x00 \t\r\n")
	if !senderName.Match(name) {
		return beat{}, Malformed
	}
	sent := int64(binary.BigEndian.Uint64(body[len(heartbeatMagic):]))
	if sent < now.Add(-maxAge).Unix() || sent > now.Add(maxAhead).Unix() {
		return beat{}, Stale
	}
	return beat{host: string(bytes.ToLower(name)), sent: sent}, Accepted
}
