package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// debianFiles are the parts of the images that Debian builds.
type debianFiles struct{ certificates, netboot tree }

// onlyForScripts makes apt leave out what only packages' install scripts need, since none is run.
const onlyForScripts = `Package: scripts
Status: install ok installed
Version: 1
Architecture: all
Provides: passwd, openssl (= 99), debconf (= 99)
`

var (
	// Licences stay, and the record by which scanners know a package.
	paperwork    = `usr/share/doc/[^/]+(/copyright)?|var/lib/dpkg/status\.d/.+`
	netbootFiles = regexp.MustCompile(`^(` + paperwork + `|usr/sbin/dnsmasq|usr/lib/ipxe/(undionly\.kpxe|snponly\.efi)|(usr/)?lib(64|/[^/]+-linux-gnu)?/[^/]+\.so[.0-9]*)$`)
	caFiles      = regexp.MustCompile(`^(` + paperwork + `|usr/share/ca-certificates/.+\.crt)$`)
)

// fetchDebian runs apt on lists of its own, so it needs no root and leaves the machine's packages alone.
func (r *release) fetchDebian(arch string) (debianFiles, error) {
	state := filepath.Join(r.scratch, "apt-"+arch)
	sources, err := filepath.Abs("release/debian.sources")
	if err := errors.Join(err, os.MkdirAll(filepath.Join(state, "lists", "partial"), 0o755),
		os.WriteFile(filepath.Join(state, "status"), []byte(onlyForScripts), 0o644)); err != nil {
		return debianFiles{}, err
	}
	// A copy of the machine's settings keeps its proxy, and drops the hooks that would act on the machine.
	settings, err := output(exec.Command("apt-config", "dump", "Acquire"))
	if err != nil {
		return debianFiles{}, err
	}
	settings = fmt.Appendf(settings, `Dir::State %[1]q; Dir::State::status "%[1]s/status"; Dir::Cache %[1]q;
Dir::Etc::SourceList %[2]q; Dir::Etc::SourceParts "/dev/null"; Dir::Etc::Parts "/dev/null"; Dir::Etc::Main "/dev/null";
Dir::Etc::Preferences "/dev/null"; Dir::Etc::PreferencesParts "/dev/null"; Acquire::Languages "none";
APT::Architecture %[3]q; APT::Architectures {%[3]q;}; APT::Install-Recommends "false";
`, state, sources, arch)
	if err := os.WriteFile(filepath.Join(state, "apt.conf"), settings, 0o600); err != nil {
		return debianFiles{}, err
	}
	a := apt{state}
	if err := a.get("update", "--error-on=any"); err != nil {
		return debianFiles{}, err
	}
	var d debianFiles
	if d.netboot, err = a.unpack(netbootFiles, "dnsmasq-base", "ipxe"); err != nil {
		return d, err
	}
	if d.certificates, err = a.unpack(caFiles, "ca-certificates"); err != nil {
		return d, err
	}
	var bundle []byte
	for _, name := range slices.Sorted(maps.Keys(d.certificates)) {
		if path.Ext(name) == ".crt" {
			bundle = fmt.Appendf(bundle, "%s\n", bytes.TrimSpace(d.certificates[name].data))
			delete(d.certificates, name)
		}
	}
	d.certificates["etc/ssl/certs/ca-certificates.crt"] = file(bundle, 0o644)
	return d, nil
}

type apt struct{ state string }

func (a apt) get(args ...string) error {
	cmd := exec.Command("apt-get", args...)
	cmd.Env = append(os.Environ(), "APT_CONFIG="+filepath.Join(a.state, "apt.conf"))
	_, err := output(cmd)
	return err
}

// unpack returns the wanted files of packages and of all that they depend on.
func (a apt) unpack(wanted *regexp.Regexp, packages ...string) (tree, error) {
	archives := filepath.Join(a.state, packages[0])
	if err := os.MkdirAll(filepath.Join(archives, "partial"), 0o755); err != nil {
		return nil, err
	}
	if err := a.get(append([]string{"install", "--yes", "--download-only", "-o", "Dir::Cache::Archives=" + archives}, packages...)...); err != nil {
		return nil, err
	}
	debs, err := filepath.Glob(filepath.Join(archives, "*.deb"))
	if err != nil {
		return nil, err
	}
	files := tree{}
	for _, deb := range debs {
		if err := files.addDeb(deb); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(files, func(name string, _ entry) bool { return !wanted.MatchString(name) })
	return files, nil
}

func (t tree) addDeb(deb string) error {
	control, err := output(exec.Command("dpkg-deb", "--field", deb))
	if err != nil {
		return err
	}
	name, _, _ := strings.Cut(filepath.Base(deb), "_")
	t["var/lib/dpkg/status.d/"+name] = file(control, 0o644)
	contents, err := output(exec.Command("dpkg-deb", "--fsys-tarfile", deb))
	if err != nil {
		return err
	}
	for archive := tar.NewReader(bytes.NewReader(contents)); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch h.Typeflag {
		case tar.TypeSymlink:
			t[path.Clean(h.Name)] = link(h.Linkname)
		case tar.TypeReg:
			data, err := io.ReadAll(archive)
			if err != nil {
				return err
			}
			t[path.Clean(h.Name)] = file(data, h.Mode)
		}
	}
}
