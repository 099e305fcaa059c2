package dnsmasq

import (
	"os"
	"path/filepath"
	"testing"
)

// Other programs write to the shared folder, often with fewer rights than Lifeboat has.
func TestLinksInTheSharedFolderLeadNowhereElse(t *testing.T) {
	for _, link := range []string{"tftpboot/" + biosFile + ".new", "custom_ipxe_firmware/" + uefiFile} {
		shared, outside := t.TempDir(), t.TempDir()
		private, firmware, link := filepath.Join(outside, "private"), filepath.Join(outside, "ipxe"), filepath.Join(shared, link)
		for _, err := range []error{
			os.WriteFile(private, []byte("private"), 0o600), os.WriteFile(firmware, []byte("ipxe"), 0o600),
			os.Mkdir(filepath.Dir(link), 0o755), os.Symlink(private, link),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		_, err := Server{SharedDir: shared, Settings: Settings{Firmware: Firmware{BIOS: firmware}}}.Prepare()
		kept, _ := os.ReadFile(private)
		served, _ := os.ReadFile(filepath.Join(shared, "tftpboot", uefiFile))
		if string(kept) != "private" || string(served) == "private" {
			t.Errorf("with %s: the file outside holds %q, and TFTP serves %.20q (%v)", link, kept, served, err)
		}
	}
}
