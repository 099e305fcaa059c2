package dnsmasq

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"lifeboat/internal/userfile"
)

// The names are those of Metal3's ironic-image.
const (
	// Script is what iPXE fetches from the root of the web server.
	Script    = "boot.ipxe"
	biosFile  = "undionly.kpxe"
	uefiFile  = "snponly-x86_64.efi"
	arm64File = "snponly-arm64.efi"

	maxFirmware = 16 << 20
)

// Firmware holds the paths of iPXE's builds. Without one, the file already in
// the TFTP folder stays, or else the distribution's is copied there.
type Firmware struct {
	BIOS, UEFI, UEFIARM64 string
}

// Prepare makes the folders that dnsmasq needs, and puts the firmware in place.
// It returns the x86 files that are still missing.
func (s Server) Prepare() (missing []string, err error) {
	for _, dir := range []string{filepath.Dir(s.LeaseFile()), s.tftpRoot()} {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	for _, f := range []struct {
		name, chosen string
		packaged     []string // Debian's and Fedora's
	}{
		{biosFile, s.Firmware.BIOS, []string{"/usr/lib/ipxe/undionly.kpxe", "/usr/share/ipxe/undionly.kpxe"}},
		{uefiFile, s.Firmware.UEFI, []string{"/usr/lib/ipxe/snponly.efi", "/usr/share/ipxe/ipxe-snponly-x86_64.efi"}},
		{arm64File, s.Firmware.UEFIARM64, []string{"/usr/share/ipxe/arm64-efi/snponly.efi"}},
	} {
		target := filepath.Join(s.tftpRoot(), f.name)
		source := f.chosen
		if source == "" {
			custom, failed := s.custom(f.name)
			source, err = firstFile(append([]string{custom, target}, f.packaged...)), errors.Join(err, failed)
		}
		if source != "" {
			err = errors.Join(err, install(source, target))
		} else if f.name != arm64File {
			missing = append(missing, target)
		}
	}
	return missing, err
}

// custom returns the path of a build in the shared folder, or "". It refuses a link that leaves
// the folder, through which any program that writes there could publish a file of this user's.
func (s Server) custom(name string) (string, error) {
	root, err := os.OpenRoot(s.SharedDir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	name = filepath.Join("custom_ipxe_firmware", name)
	if _, err := root.Stat(name); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("read the boot firmware in %s: %w", s.SharedDir, err)
	}
	return filepath.Join(s.SharedDir, name), nil
}

func firstFile(paths []string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

func install(source, target string) error {
	want, err := userfile.ReadRegular(source, maxFirmware)
	if err != nil {
		return fmt.Errorf("read the boot firmware %s: %w", source, err)
	}
	if have, _ := userfile.ReadRegular(target, maxFirmware); bytes.Equal(have, want) {
		return nil
	}
	// Made afresh, since what a crash or another program left there may be a link.
	temporary := target + ".new"
	_ = os.Remove(temporary)
	f, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(want)
	// As root, dnsmasq sends only what everyone may read, so the umask must not count.
	// Without the sync, a power cut could leave an empty file that is then kept for good.
	if err := errors.Join(err, f.Chmod(0o644), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, target)
}
