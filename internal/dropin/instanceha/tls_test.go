package instanceha

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"testing"
	"time"
)

// certificate writes NAME.crt and NAME.key, for 127.0.0.1.
func (p *pod) certificate(name string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(p.t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(p.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(p.t, err)
	pair, err := tls.LoadX509KeyPair(
		p.write(name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))),
		p.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))))
	must(p.t, err)
	return pair
}

func TestCipherStrings(t *testing.T) {
	for text, want := range map[string]int{
		"HIGH:!aNULL:!MD5:!RC4:!3DES:!kRSA":                         10,
		"ECDHE+AESGCM:ECDHE+CHACHA20":                               6,
		"ECDHE-RSA-AES128-GCM-SHA256, DHE-RSA-AES128-GCM-SHA256":    1,
		"HIGH:!SHA1:AES:@STRENGTH":                                  6,
		"ALL:-AES128:ECDHE-RSA-AES128-SHA":                          7,
		"+AES:RC4-MD5:!":                                            0,
		"TLS_AES_128_GCM_SHA256:ECDHE-ECDSA-CHACHA20-POLY1305:aRSA": 6,
	} {
		if got := cipherSuites(text); len(got) != want {
			t.Errorf("%s allows %d suites, want %d", text, len(got), want)
		}
	}
}

func TestBadTLSVariablesAreAllNamed(t *testing.T) {
	p := newPod(t)
	p.env["METRICS_TLS_CERT"], p.env["METRICS_TLS_KEY"] = p.write("crt", "x"), p.write("key", "x")
	p.env["METRICS_TLS_CIPHERS"] = "RC4"
	_, err := serverTLS(p.source(), slog.New(slog.DiscardHandler))
	contains(t, fmt.Sprint(err), "METRICS_TLS_CERT: ", "METRICS_TLS_CIPHERS: ")
}

func TestAnUnknownTLSVersionMeans12(t *testing.T) {
	p, log := newPod(t), new(transcript)
	p.certificate("tls")
	p.env["METRICS_TLS_CERT"], p.env["METRICS_TLS_KEY"], p.env["METRICS_TLS_MIN_VERSION"] = p.dir+"/tls.crt", p.dir+"/tls.key", "1.1"
	c, err := serverTLS(p.source(), slog.New(slog.NewTextHandler(log, nil)))
	if err != nil || c.MinVersion != tls.VersionTLS12 {
		t.Errorf("%v, %v", c, err)
	}
	contains(t, log.String(), "so 1.2 is used")
}
