package telemetry

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"lifeboat/internal/userfile"
)

// TLS names PEM files. Without CertFile the port speaks plain text.
type TLS struct {
	CertFile, KeyFile string
	// ClientCAFile, if set, must have signed the router's certificate.
	ClientCAFile string
}

// Load reads the files.
func (t TLS) Load() (*tls.Config, error) {
	var pem [3][]byte
	for i, path := range []string{t.CertFile, t.KeyFile, t.ClientCAFile} {
		if path == "" {
			continue
		}
		var err error
		if pem[i], err = userfile.ReadRegular(path, 1<<20); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", path, err)
		}
	}
	pair, err := tls.X509KeyPair(pem[0], pem[1])
	if err != nil {
		return nil, fmt.Errorf("cert_file and key_file are not a certificate and its key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2"}}
	if t.ClientCAFile != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(pem[2]) {
			return nil, fmt.Errorf("%s holds no certificate", t.ClientCAFile)
		}
	}
	return config, nil
}
