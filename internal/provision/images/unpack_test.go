package images

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	it "lifeboat/internal/provision/images/imagestest"
)

var (
	kernel    = it.Entry{Name: "ipa.kernel", Content: "v2"}
	initramfs = it.Entry{Name: "ipa.initramfs", Content: "v2"}
)

func TestArchivesAsPeoplePackThem(t *testing.T) {
	for name, entries := range map[string][]it.Entry{
		"tar -C dir .": {{Name: "./", Type: tar.TypeDir}, {Name: "./ipa.kernel", Content: "v2"}, {Name: "./ipa.initramfs", Content: "v2"}},
		"renamed":      {{Name: "agent.kernel", Content: "v2"}, {Name: "agent.initramfs", Content: "v2"}},
		"in a folder":  {{Name: "out/a.kernel", Content: "v2"}, {Name: "out/._a.kernel", Content: "mac"}, {Name: "out/a.initramfs", Content: "v2"}},
		"with extras":  {{Name: "debug.kernel", Content: "no"}, kernel, initramfs, {Name: "ipa.d/manifest"}},
		"with links":   {{Name: "vmlinuz", Content: "v2"}, {Name: "ipa.kernel", Type: tar.TypeLink, Link: "vmlinuz"}, {Name: "ipa.initramfs", Type: tar.TypeSymlink, Link: "vmlinuz"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.origin.Set(it.Archive(t, entries...), `"v2"`)
			s.fetch("v2")
		})
	}
}

func TestAnUncompressedArchive(t *testing.T) {
	s := newSite(t)
	zip, err := gzip.NewReader(bytes.NewReader(s.v2))
	s.must(err)
	plain, err := io.ReadAll(zip)
	s.must(err)
	s.image.URL = s.origin.URL + "/ipa.TAR"
	s.origin.Set(plain[:len(plain)/2], `"cut"`)
	s.fails(BadArchive, "is damaged")
	s.origin.Set(plain, `"v2"`)
	s.fetch("v2")
}

func TestABadArchiveLeavesEverythingAsItWas(t *testing.T) {
	with := func(entries ...it.Entry) []byte {
		return it.Archive(t, append([]it.Entry{kernel, initramfs}, entries...)...)
	}
	var many []it.Entry
	for i := range maxEntries {
		many = append(many, it.Entry{Name: fmt.Sprint("./", i%2, "/"), Type: tar.TypeDir})
	}
	good := it.Agent(t, "ipa", "v2")
	flipped := bytes.Clone(good)
	flipped[len(flipped)/2]++
	// Members of a gzip stream follow one another.
	var zeros bytes.Buffer
	zip := gzip.NewWriter(&zeros)
	_, _ = zip.Write(make([]byte, 1<<20))
	zip.Close()
	outside := t.TempDir()
	for _, c := range []struct {
		archive    []byte
		code, text string
	}{
		{with(it.Entry{Name: "../../../../escaped"}), BadArchive, `"../../../../escaped", which is outside its own folder`},
		{with(it.Entry{Name: outside + "/escaped"}), BadArchive, "which is outside its own folder"},
		{with(it.Entry{Name: "out", Type: tar.TypeSymlink, Link: outside}, it.Entry{Name: "out/escaped"}), BadArchive, "may be outside"},
		{with(it.Entry{Name: "a", Type: tar.TypeSymlink, Link: "."}, it.Entry{Name: "b", Type: tar.TypeSymlink, Link: "a/.."}), BadArchive, "may be outside"},
		{with(it.Entry{Name: "a", Type: tar.TypeSymlink, Link: "."}, it.Entry{Name: "a/.lifeboat/name"}), BadArchive, "clashes with an earlier entry"},
		{with(it.Entry{Name: "log", Type: tar.TypeLink, Link: "../log"}), BadArchive, "may be outside"},
		{with(it.Entry{Name: "log", Type: tar.TypeLink, Link: "absent"}), BadArchive, "which it does not hold"},
		{with(it.Entry{Name: "pipe", Type: tar.TypeFifo}), BadArchive, "not a file, a folder or a link"},
		{with(it.Entry{Name: ".lifeboat/kernel"}), BadArchive, "reserved"},
		{with(kernel), BadArchive, "clashes"},
		{with(it.Entry{Name: "d/", Type: tar.TypeDir}, it.Entry{Name: "d"}), BadArchive, "clashes"},
		{with(it.Entry{Name: strings.Repeat("n", 300)}), BadArchive, "too long"},
		{with(it.Entry{Name: strings.Repeat("d/", 20) + "f"}), BadArchive, "folders deep"},
		{with(many...), BadArchive, "more than 1000 entries"},
		{with(it.Entry{Name: "big", Content: strings.Repeat("0", 2<<20)}), TooLarge, "once unpacked, is over the size limit of 1.0 MiB"},
		{append(with(), bytes.Repeat(zeros.Bytes(), 20)...), TooLarge, "once unpacked"},
		{it.Archive(t, initramfs), BadArchive, "holds no ipa.kernel"},
		{it.Archive(t, initramfs, it.Entry{Name: "ipa.kernel"}), BadArchive, "empty or not a file"},
		{good[:len(good)-4], BadArchive, "is damaged"},
		{flipped, BadArchive, "is damaged"},
		{[]byte("<html>Not found</html>"), BadArchive, "is not a tar archive"},
	} {
		t.Run(c.text, func(t *testing.T) {
			s := newSite(t)
			s.image.MaxSize = 1 << 20
			s.fetch("v1")
			s.origin.Set(c.archive, `"v2"`)
			s.fails(c.code, c.text)
			s.serves("v1")
			s.holds(".", "html")
			s.holds("html", "images")
			s.holds("html/images", ".downloads", ".ironic-python-agent.current", "ipa.tar.gz-v1", AgentName+".headers", AgentName+".initramfs", AgentName+".kernel")
			s.holds(workDir)
			s.Dir = outside
			s.holds(".")
		})
	}
}
