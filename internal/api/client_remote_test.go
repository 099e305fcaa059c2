package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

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

func TestPlainHTTPToATLSPortSuggestsHTTPS(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	c, err := NewRemoteClient(Remote{URL: strings.Replace(server.URL, "https", "http", 1), Token: "t"})
	if err == nil {
		_, err = c.Status(t.Context())
	}
	if err == nil || !strings.Contains(err.Error(), "use "+server.URL) {
		t.Error(err)
	}
}

func TestARequestWithNoOptionsNeedsNoBody(t *testing.T) {
	reply := httptest.NewRecorder()
	handler := command(time.Minute, func(context.Context, CheckRequest, string) (bool, error) { return true, nil })
	if handler(reply, httptest.NewRequestWithContext(WithCaller(t.Context(), "ann"), http.MethodPost, pathCheck, nil)); reply.Code != http.StatusOK {
		t.Error(reply.Body)
	}
}
