package userfile

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

// A PEM reader passes over a first block that does not start its line.
func TestACertificateSavedOnWindowsIsRead(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	path := filepath.Join(t.TempDir(), "ca.pem")
	text := "\uFEFF" + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, read := range []func(string, int64) ([]byte, error){Read, ReadRegular} {
		if data, err := read(path, 1<<20); err != nil || !x509.NewCertPool().AppendCertsFromPEM(data) {
			t.Errorf("no certificate in %.20q: %v", data, err)
		}
	}
}
