package provision

import (
	"net"
	"net/netip"
	"time"

	"lifeboat/internal/provision/dnsmasq"
	"lifeboat/internal/provision/images"
)

// The range of Settings.Lease. A holder refreshes its address four times a
// lease, and the address never gets a lifetime above maxLifetime.
const (
	MinLease = time.Second
	MaxLease = 20 * time.Second
)

// Settings are the operator's choices. Every node should have the same, but for its interface.
type Settings struct {
	Address netip.Prefix
	// Interface wins over MACs.
	Interface string
	MACs      []net.HardwareAddr
	// OtherSubnets accepts an interface whose addresses are all outside Address's subnet.
	OtherSubnets bool
	Lease        time.Duration
	SharedDir    string
	// FencePrevious powers off a holder that did not release, before its address is taken.
	FencePrevious bool
	// DHCP is nil for no DHCP and no TFTP.
	DHCP     *dnsmasq.Settings
	HTTP     HTTP
	Images   []images.Image
	Commands []Command
}

// HTTP says where SharedDir/html is served.
type HTTP struct {
	// Serve is false if another program does it. Booting machines are still sent to Port.
	Serve bool
	Port  int
	// TLS is off without CertFile.
	TLSPort           int
	CertFile, KeyFile string
}

// Command is a program that runs on the holder alone.
type Command struct {
	Name string
	// Run is the program and its arguments. No shell reads it.
	Run []string
}

// Defaults has the ports of Metal3's ironic-image.
func Defaults() Settings {
	return Settings{Lease: 5 * time.Second, SharedDir: "/shared", HTTP: HTTP{Serve: true, Port: 80, TLSPort: 8083}}
}
