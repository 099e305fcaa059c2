//go:build e2e

package provision

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/provision/site"
)

// The BIOS guest's ROM is iPXE already. The UEFI guest has none, so its firmware first fetches iPXE over TFTP.
var guests = map[string][]string{
	"bios": {"-m", "128", "-device", "virtio-net-pci,netdev=n,bootindex=1,mac=52:54:00:00:00:01"},
	"uefi": {"-m", "256", "-device", "virtio-net-pci,netdev=n,bootindex=1,mac=52:54:00:00:00:02,romfile=",
		"-drive", "if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE.fd"},
}

func TestGuestsBootBeforeAndAfterAHandover(t *testing.T) {
	if ranApart(t) {
		return
	}
	s := newSite(t, false)
	kernel := strings.Repeat("kernel! ", 1<<17)
	publish(t, s, "images/kernel", kernel)
	publish(t, s, "boot.ipxe", "#!ipxe\nimgfetch images/kernel\nimgstat\necho booted-from-${next-server}-as-${ip}-end\nsleep 600\n")
	holder := start(t, s, "  lease: 3s\n  interface: eth1\n"+dhcpConfig(s), s.Nodes[:2]...)
	addresses := map[string]string{}
	for round := range 2 {
		if round > 0 {
			must(t, holder.Suffer(site.Kill))
			holder = successor(t, s, holder)
		}
		ctx, stop := context.WithCancel(t.Context())
		var running []*exec.Cmd
		for name, args := range guests {
			sh(t, "ip tuntap add %[1]s mode tap; ip link set %[1]s up master %s", name, site.Bridge)
			qemu := exec.CommandContext(ctx, "qemu-system-x86_64", append([]string{"-nodefaults", "-accel", "tcg", "-display", "none", "-machine", "graphics=off",
				"-serial", "file:" + filepath.Join(s.Dir, fmt.Sprint(name, round)), "-netdev", "tap,id=n,script=no,downscript=no,ifname=" + name}, args...)...)
			qemu.Stderr = os.Stderr
			must(t, qemu.Start())
			running = append(running, qemu)
		}
		for name := range guests {
			var console []byte
			if err := site.Await(3*time.Minute, name+" to fetch its kernel", func() bool {
				console, _ = os.ReadFile(filepath.Join(s.Dir, fmt.Sprint(name, round)))
				return strings.Contains(string(console), "-end")
			}); err != nil {
				t.Errorf("%v; its console shows %q", err, console)
				continue
			}
			_, address, _ := strings.Cut(string(console), "booted-from-"+s.Address.Addr().String()+"-as-")
			address, _, _ = strings.Cut(address, "-end")
			if address == "" || !strings.Contains(string(console), fmt.Sprintf("kernel : %d bytes", len(kernel))) {
				t.Errorf("the console of %s shows %q", name, console)
			}
			if round > 0 && address != addresses[name] {
				t.Errorf("%s had %s, and now has %s", name, addresses[name], address)
			}
			addresses[name] = address
			sh(t, "grep -q ' %s ' %s/dnsmasq/leases", address, s.Shared)
		}
		stop()
		for _, qemu := range running {
			_ = qemu.Wait() // it was killed
		}
		sh(t, "ip link delete bios; ip link delete uefi")
		if !strings.Contains(holder.Log(), "sent "+s.Shared+"/tftpboot/snponly-x86_64.efi") {
			t.Errorf("%s sent no firmware", holder.Name)
		}
	}
}
