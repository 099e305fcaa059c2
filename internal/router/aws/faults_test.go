package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/routertest"
)

func TestAnIPv6AddressIsNotLeftWithNobodyWhileReadsLag(t *testing.T) {
	ec2 := routertest.ServeEC2(t, ec2test.Options{Lag: time.Hour})
	ec2.Give(vip6.Address.String(), ec2test.InterfaceB)
	ec2.Fail(assignIPv6, ec2test.Internal)
	cloud, _ := open(t, Config{}, vip6)
	if err := cloud.Write(t.Context(), []router.Action{vip6}); err == nil {
		t.Fatal("the fault was not met")
	}
	if err := cloud.Write(t.Context(), []router.Action{vip6}); err != nil || ec2.Holder(vip6.Address.String()) != ec2test.InterfaceA {
		t.Errorf("%v after %s", err, calls(ec2.Writes()))
	}
}

// answering points the SDK at a fake, and gives EC2's calls to answer.
func answering(t *testing.T, answer http.HandlerFunc) Config {
	routertest.ServeEC2(t, ec2test.Options{})
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	return Config{Endpoint: server.URL}
}

func TestEveryPageOfAListingIsRead(t *testing.T) {
	route := Route{ec2test.Table, "192.0.2.0/24", Interface{ID: ec2test.InterfaceA}}
	_, seen := open(t, answering(t, func(w http.ResponseWriter, r *http.Request) {
		page := "<nextToken>a+b=</nextToken>"
		if r.FormValue("NextToken") == "a+b=" {
			page = `<networkInterfaceSet><item><networkInterfaceId>eni-0a1</networkInterfaceId></item></networkInterfaceSet>
				<routeTableSet><item><routeTableId>rtb-01</routeTableId><routeSet><item>
				<destinationCidrBlock>192.0.2.0/24</destinationCidrBlock><networkInterfaceId>eni-0a1</networkInterfaceId>
				</item></routeSet></item></routeTableSet>`
		}
		fmt.Fprintf(w, "<%sResponse>%s</%[1]sResponse>", r.FormValue("Action"), page)
	}), route)
	if !seen[0].Here {
		t.Errorf("%+v", seen[0])
	}
	_, seen = open(t, answering(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "<%sResponse><nextToken>again</nextToken></%[1]sResponse>", r.FormValue("Action"))
	}), route)
	if err := seen[0].Err; err == nil || errors.Is(err, router.ErrNoSuchResource) {
		t.Errorf("a listing with no end gave %v", err)
	}
}

func TestNoErrorQuotesCredentials(t *testing.T) {
	const secret = "made+up/token="
	for _, code := range []string{"AuthFailure", "IncompleteSignature", "InvalidSecurity", "InternalError", "ACodeOfTomorrow"} {
		config := answering(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, "<Response><Errors><Error><Code>%s</Code><Message>Bad: %s</Message></Error></Errors></Response>", code, r.Header.Get("X-Amz-Security-Token"))
		})
		t.Setenv("AWS_ACCESS_KEY_ID", "madeup")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "madeup")
		t.Setenv("AWS_SESSION_TOKEN", secret)
		if _, seen := open(t, config, vip4); !strings.Contains(fmt.Sprint(seen[0].Err), code) || strings.Contains(seen[0].Err.Error(), secret) {
			t.Errorf("%s: %v", code, seen[0].Err)
		}
	}

	routertest.ServeEC2(t, ec2test.Options{})
	t.Setenv("AWS_CONFIG_FILE", tempFile(t, "[default]\ncredential_process = echo SecretAccessKey "+secret+"\n"))
	if _, seen := open(t, Config{}, vip4); !strings.Contains(fmt.Sprint(seen[0].Err), "credential_process") || strings.Contains(seen[0].Err.Error(), secret) {
		t.Errorf("a process with bad output: %v", seen[0].Err)
	}
}

func TestOneRefusalDoesNotCostGoodCredentialsWhileTheirSourceHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := keyring{turn: make(chan struct{}, 1), fetch: func(ctx context.Context) (sdk.Credentials, error) {
			<-ctx.Done()
			return sdk.Credentials{}, ctx.Err()
		}}
		held := &lease{}
		held.refused.Store(true)
		k.current.Store(held)
		for call := range 3 {
			ctx, cancel := context.WithTimeout(t.Context(), 5*patience) // as a check has
			asked := time.Now()
			if got, _ := k.get(ctx); call > 0 && (got != held || time.Since(asked) > 0) {
				t.Errorf("call %d waited %s", call, time.Since(asked))
			}
			cancel()
			time.Sleep(2 * refetchAfter)
		}
	})
}
