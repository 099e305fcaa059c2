package api

import "testing"

// Making a client sends nothing.
func TestATokenCrossesTheNetworkInClearOnlyIfAllowed(t *testing.T) {
	for remote, ok := range map[Remote]bool{
		{URL: "HTTPS://ctl.invalid:9751/lifeboat/"}:       true,
		{URL: "http://localhost:9751"}:                    true,
		{URL: "http://ctl.invalid:9751", PlainHTTP: true}: true,
		{URL: "http://ctl.invalid:9751"}:                  false,
		{URL: "http://localhost.invalid:9751"}:            false,
		{URL: "ctl.invalid:9751"}:                         false,
	} {
		if _, err := NewRemoteClient(remote); (err == nil) != ok {
			t.Errorf("%+v: %v", remote, err)
		}
	}
}
