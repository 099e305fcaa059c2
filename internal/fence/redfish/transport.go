package redfish

import (
	"crypto/tls"
	"net/http"
	"runtime"
	"sync"
	"weak"

	"lifeboat/internal/fence/dial"
)

// idleConnections covers several racks being fenced. Without a bound, reading a
// large cloud's BMCs in a row would hold thousands of descriptors and buffers.
const idleConnections = 256

// transports holds an *http.Transport for each TLS configuration that still exists.
var transports sync.Map

// sharedTransport returns the same one to all devices with the same configuration, which may be nil.
func sharedTransport(config *tls.Config) *http.Transport {
	key := weak.Make(config)
	transport, known := transports.Load(key)
	if !known {
		transport, known = transports.LoadOrStore(key, &http.Transport{ // with no proxy, whatever the environment says
			DialContext:            dial.New(connectTimeout).DialContext,
			TLSClientConfig:        config.Clone(),
			TLSHandshakeTimeout:    requestTimeout,
			IdleConnTimeout:        idleTimeout,
			MaxIdleConns:           idleConnections,
			MaxResponseHeaderBytes: maxHeader,
		})
	}
	if !known && config != nil {
		runtime.AddCleanup(config, func(key weak.Pointer[tls.Config]) { transports.Delete(key) }, key)
	}
	return transport.(*http.Transport)
}
