//go:build e2e && linux

package metal3

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	it "lifeboat/internal/provision/images/imagestest"
)

// pod is a shared folder, and an origin on loopback with version v1 of the agent.
type pod struct {
	t      *testing.T
	shared string
	origin *it.Origin
	v1     []byte
}

const stem = "ipa-centos9-master"

func newPod(t *testing.T) pod {
	t.Parallel()
	v1 := it.Agent(t, stem, "v1")
	return pod{t, t.TempDir(), it.NewOrigin(t, v1), v1}
}

func (p pod) get(env ...string) *process {
	return start(p.t, append([]string{"SHARED_DIR=" + p.shared, "IPA_BASEURI=" + p.origin.URL}, env...), filepath.Join(scripts, "get-resource.sh"))
}

func (p pod) serves(version string) {
	p.t.Helper()
	kernel, _ := os.ReadFile(filepath.Join(p.shared, "html/images/ironic-python-agent.kernel"))
	initramfs, _ := os.ReadFile(filepath.Join(p.shared, "html/images/ironic-python-agent.initramfs"))
	if string(kernel) != version || !bytes.HasPrefix(initramfs, kernel) {
		p.t.Fatalf("kernel %q and initramfs %.2q are in place, want %q", kernel, initramfs, version)
	}
}

func (p pod) sent(want int) {
	p.t.Helper()
	if _, sent := p.origin.Count(); sent != want {
		p.t.Fatalf("the origin sent %d bytes, want %d", sent, want)
	}
}

func TestEveryFaultOfADownloadInOneRun(t *testing.T) {
	p := newPod(t)
	p.origin.Fail(it.Status(503), it.Redirect("/mirror/blob"), it.Cut(100_000))
	p.get("CACHEURL=http://127.0.0.1:1/images").exits(0, "the cache did not help", "answered 503", "cut short")
	p.serves("v1")
	p.get().exits(0, "ironic-python-agent is "+stem+".tar.gz-v1") // 304
	p.serves("v1")
	p.sent(len(p.v1) + 1)

	p.origin.Set(it.Agent(t, stem, "v2"), `"v2"`)
	p.get("LIFEBOAT_IPA_SHA256="+it.Sum(nil)).exits(1, "correct the checksum", "stays in place")
	p.origin.Set(it.Archive(t, it.Entry{Name: "../escaped"}), `"v3"`)
	p.get().exits(1, "outside its own folder")
	p.serves("v1")
}

func TestAnOriginOnIPv6Only(t *testing.T) {
	p := newPod(t)
	listener, err := net.Listen("tcp6", "[::1]:0")
	must(t, err)
	defer listener.Close()
	go http.Serve(listener, p.origin) //nolint:errcheck // it ends with the listener
	p.get("IPA_BASEURI=http://" + listener.Addr().String() + "/dib/").exits(0)
	p.serves("v1")
}

const half = 128 << 10

// halfway returns a download that has saved its first half, and gets the rest once release is closed.
func (p pod) halfway(release <-chan struct{}) *process {
	p.origin.Fail(it.Stall(half, release))
	running := p.get()
	await(p.t, "half is saved", func() bool {
		marks, _ := filepath.Glob(filepath.Join(p.shared, "html/images/.downloads/*/partial-*/mark"))
		if len(marks) == 0 {
			return false
		}
		mark, _ := os.ReadFile(marks[0])
		return bytes.Equal(mark, binary.BigEndian.AppendUint64(nil, half))
	})
	return running
}

func TestAStoppedDownloadIsContinued(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGTERM: 1} {
		t.Run(signal.String(), func(t *testing.T) {
			p := newPod(t)
			p.halfway(nil).signal(signal).exits(code)
			p.get().exits(0)
			p.serves("v1")
			p.sent(len(p.v1) + 1)
		})
	}
}

func TestAThawedDownloadCannotBringBackAnOldImage(t *testing.T) {
	p := newPod(t)
	release := make(chan struct{})
	old := p.halfway(release).signal(syscall.SIGSTOP)
	close(release)
	p.origin.Set(it.Agent(t, stem, "v2"), `"v2"`)
	p.get().exits(0)
	old.signal(syscall.SIGCONT).exits(1, "another process has taken over")
	p.serves("v2")
}

func TestImagesOnASmallVolumeOfTheirOwn(t *testing.T) {
	p := newPod(t)
	images := filepath.Join(p.shared, "html/images")
	shell(t, "mkdir -p %s; mount -t tmpfs -o size=40m images %[1]s", images)
	t.Cleanup(func() { shell(t, "umount %s", images) })
	p.get().exits(0)
	p.origin.Fail(func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { _, _ = w.Write(make([]byte, 48<<20)) })
	p.get().exits(1, "stays in place")
	p.serves("v1")
	p.origin.Set(it.Agent(t, stem, "v2"), `"v2"`)
	must(t, os.WriteFile(filepath.Join(images, "is-there-room"), make([]byte, 36<<20), 0o600))
	p.get().exits(1, "free some space there")
	p.serves("v1")
}

func TestTheLowerCaseProxyWins(t *testing.T) {
	p := newPod(t)
	p.get("IPA_BASEURI=http://origin.invalid", "http_proxy="+p.origin.URL, "HTTP_PROXY=http://127.0.0.1:1").exits(0)
	p.serves("v1")
}
