package redfish

import (
	"crypto/tls"
	"testing"
)

func TestOnlyDevicesWithTheSameTrustShareConnections(t *testing.T) {
	strict, lax := &tls.Config{}, &tls.Config{InsecureSkipVerify: true}
	for _, config := range []*tls.Config{strict, lax, nil} {
		if first, second := sharedTransport(config), sharedTransport(config); first != second {
			t.Errorf("%v got two transports", config)
		}
	}
	if sharedTransport(strict).TLSClientConfig.InsecureSkipVerify || !sharedTransport(lax).TLSClientConfig.InsecureSkipVerify {
		t.Error("a device got another's trust")
	}
}
