//go:build e2e && linux

package metal3

import (
	"archive/tar"
	"compress/gzip"
	"flag"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

var (
	peer        = flag.String("peer", "", "path of Metal3's get-resource.sh, to time beside ours")
	archiveSize = flag.Int64("mib", 500, "size of the benchmark's archive")
)

// BenchmarkGetResource times a first download from loopback, taking turns with
// the peer. Lifeboat also hashes and waits for the disk, which the peer does not.
// An initramfs is compressed already, so gzip stores some of its blocks as they
// are and codes others. A real archive lies between the two cases.
func BenchmarkGetResource(b *testing.B) {
	b.Run("stored", func(b *testing.B) { timeDownloads(b, 0xff) })
	b.Run("coded", func(b *testing.B) { timeDownloads(b, 0x7f) })
}

func timeDownloads(b *testing.B, mask byte) {
	dir := b.TempDir()
	writeLargeArchive(b, filepath.Join(dir, stem+".tar.gz"), mask)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["ETag"] = []string{`"v1"`} // the peer reads no other spelling
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	}))
	defer origin.Close()
	programs := map[string][]string{"lifeboat": {filepath.Join(scripts, "get-resource.sh")}}
	if *peer != "" {
		programs["peer"] = []string{"bash", *peer}
	}
	seconds := map[string][]float64{}
	for b.Loop() {
		for name, argv := range programs {
			shared := b.TempDir()
			began := time.Now()
			p := start(b, []string{"SHARED_DIR=" + shared, "IPA_BASEURI=" + origin.URL}, argv...)
			p.exits(0)
			took, cpu := time.Since(began), p.cmd.ProcessState.UserTime()+p.cmd.ProcessState.SystemTime()
			if info, err := os.Stat(filepath.Join(shared, "html/images/ironic-python-agent.initramfs")); err != nil || info.Size() != *archiveSize<<20 {
				b.Fatalf("%s left no whole initramfs: %v", name, err)
			}
			seconds[name+"-s"] = append(seconds[name+"-s"], took.Seconds())
			seconds[name+"-cpu-s"] = append(seconds[name+"-cpu-s"], cpu.Seconds())
			b.ReportMetric(float64(p.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, name+"-MiB")
			must(b, os.RemoveAll(shared))
		}
	}
	for unit, runs := range seconds {
		slices.Sort(runs)
		b.ReportMetric(runs[len(runs)/2], unit)
	}
	b.ReportMetric(0, "ns/op")
}

// writeLargeArchive packs random bytes that have only the bits of mask.
func writeLargeArchive(b *testing.B, path string, mask byte) {
	f, err := os.Create(path)
	must(b, err)
	defer f.Close()
	zip, err := gzip.NewWriterLevel(f, gzip.HuffmanOnly)
	must(b, err)
	w, random, chunk := tar.NewWriter(zip), rand.NewChaCha8([32]byte{}), make([]byte, 1<<20)
	for name, size := range map[string]int64{".kernel": 12 << 20, ".initramfs": *archiveSize << 20} {
		must(b, w.WriteHeader(&tar.Header{Name: stem + name, Size: size, Mode: 0o644}))
		for range size >> 20 {
			_, _ = random.Read(chunk)
			for i := range chunk {
				chunk[i] &= mask
			}
			_, err := w.Write(chunk)
			must(b, err)
		}
	}
	must(b, w.Close())
	must(b, zip.Close())
	must(b, f.Sync())
}
