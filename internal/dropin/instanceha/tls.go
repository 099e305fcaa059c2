package instanceha

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"lifeboat/internal/config"
)

// serverTLS returns nil for plain HTTP.
func serverTLS(src Source, log *slog.Logger) (*tls.Config, error) {
	pair := &keyPair{certFile: src.variable("METRICS_TLS_CERT", ""), keyFile: src.variable("METRICS_TLS_KEY", ""), log: log}
	if pair.certFile == "" || pair.keyFile == "" {
		if pair.certFile != pair.keyFile {
			log.Warn("only one of METRICS_TLS_CERT and METRICS_TLS_KEY is set, so health and metrics are served without TLS", "remedy", "set both")
		}
		return nil, nil
	}
	var problems config.Problems
	if _, err := pair.get(nil); err != nil {
		problems = append(problems, config.Problem{Key: "METRICS_TLS_CERT", Cause: err.Error(), Remedy: "name a PEM certificate, and its key in METRICS_TLS_KEY"})
	}
	version, known := map[string]uint16{"1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}[src.variable("METRICS_TLS_MIN_VERSION", "1.2")]
	if !known {
		version = tls.VersionTLS12 // as InstanceHA, which starts all the same
		log.Warn("METRICS_TLS_MIN_VERSION is not a version that can be served, so 1.2 is used", "remedy", "write 1.2 or 1.3")
	}
	suites := cipherSuites(src.variable("METRICS_TLS_CIPHERS", "DEFAULT"))
	if len(suites) == 0 && version == tls.VersionTLS12 {
		problems = append(problems, config.Problem{Key: "METRICS_TLS_CIPHERS", Cause: "allows no TLS 1.2 cipher that Lifeboat has",
			Remedy: "allow one with ECDHE and AES or CHACHA20, or set METRICS_TLS_MIN_VERSION to 1.3"})
	}
	return &tls.Config{GetCertificate: pair.get, MinVersion: version, CipherSuites: suites}, problems.Err()
}

// keyPair is a certificate that is read for each handshake, since it is rotated in place.
type keyPair struct {
	certFile, keyFile string
	log               *slog.Logger

	mu      sync.Mutex
	good    *tls.Certificate
	failing bool
}

func (p *keyPair) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pair, err := tls.LoadX509KeyPair(p.certFile, p.keyFile)
	switch {
	case err == nil:
		p.good = &pair
	case p.good == nil:
		return nil, fmt.Errorf("cannot load %s: %w", p.certFile, err)
	case !p.failing:
		p.log.Warn("cannot load the new certificate, so the old one is still served", "file", p.certFile, "error", err)
	}
	p.failing = err != nil
	return p.good, nil
}

// suiteWords holds the words of an OpenSSL cipher string that select each of Go's sound TLS 1.2 suites.
var suiteWords = map[uint16]string{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256:       "ECDHE-ECDSA-AES128-GCM-SHA256 ECDSA aECDSA AES AES128 AESGCM TLSv1.2",
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384:       "ECDHE-ECDSA-AES256-GCM-SHA384 ECDSA aECDSA AES AES256 AESGCM TLSv1.2",
	tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256: "ECDHE-ECDSA-CHACHA20-POLY1305 ECDSA aECDSA CHACHA20 TLSv1.2",
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA:          "ECDHE-ECDSA-AES128-SHA ECDSA aECDSA AES AES128 CBC SHA SHA1",
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA:          "ECDHE-ECDSA-AES256-SHA ECDSA aECDSA AES AES256 CBC SHA SHA1",
	tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256:         "ECDHE-RSA-AES128-GCM-SHA256 aRSA AES AES128 AESGCM TLSv1.2",
	tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384:         "ECDHE-RSA-AES256-GCM-SHA384 aRSA AES AES256 AESGCM TLSv1.2",
	tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256:   "ECDHE-RSA-CHACHA20-POLY1305 aRSA CHACHA20 TLSv1.2",
	tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA:            "ECDHE-RSA-AES128-SHA aRSA AES AES128 CBC SHA SHA1",
	tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA:            "ECDHE-RSA-AES256-SHA aRSA AES AES256 CBC SHA SHA1",
}

const everySuiteWords = " ALL DEFAULT HIGH FIPS PROFILE=SYSTEM ECDH ECDHE EECDH kECDHE kEECDH"

// cipherSuites returns the suites that an OpenSSL cipher string allows. Go chooses their order.
func cipherSuites(text string) (suites []uint16) {
	terms := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(":, ", r) })
	for id, words := range suiteWords {
		selects := strings.Fields(words + everySuiteWords)
		allowed, banned := false, false
		for _, term := range terms {
			parts := strings.Split(strings.TrimLeft(term, "!-+"), "+")
			if slices.ContainsFunc(parts, func(word string) bool { return !slices.Contains(selects, word) }) {
				continue
			}
			switch term[0] {
			case '!':
				banned = true
			case '-':
				allowed = false
			case '+': // only reorders
			default:
				allowed = true
			}
		}
		if allowed && !banned {
			suites = append(suites, id)
		}
	}
	slices.Sort(suites)
	return suites
}
