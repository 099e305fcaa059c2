package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"

	"lifeboat/internal/router"
)

// place is where this instance is, and the way to its region's EC2.
type place struct {
	instance, region, endpoint string
	pool                       *pool
}

var identifier = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)+$`)

// IsIdentifier reports a region's name, or a resource's ID, that starts with prefix.
func IsIdentifier(s, prefix string) bool {
	return len(s) <= 64 && strings.HasPrefix(s, prefix) && identifier.MatchString(s)
}

// ParseEndpoint never quotes the address, which may hold a password.
func ParseEndpoint(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("is not a URL of the form https://HOST")
	}
	return u, nil
}

func (c *Cloud) locate(ctx context.Context) (*place, error) {
	if p := c.place.Load(); p != nil {
		return p, nil
	}
	if err := take(ctx, c.locating); err != nil {
		return nil, fmt.Errorf("still finding this instance's region: %w", err)
	}
	defer func() { <-c.locating }()
	if p := c.place.Load(); p != nil {
		return p, nil
	}
	p := &place{instance: c.config.InstanceID, region: c.config.Region, endpoint: c.config.Endpoint}
	transport := &http.Transport{}
	if c.config.Credentials == nil {
		var err error
		if transport, err = c.fromEnvironment(ctx, p); err != nil {
			return nil, err
		}
	}
	u, err := ParseEndpoint(p.endpoint)
	if err != nil {
		return nil, fmt.Errorf("EC2's endpoint %w; correct AWS_ENDPOINT_URL_EC2 or AWS_ENDPOINT_URL", err)
	}
	p.pool = newPool(transport, u, c.connections, c.config.Dialer)
	c.place.Store(p)
	close(c.located)
	return p, nil
}

func loadEnvironment(ctx context.Context, region string) (sdk.Config, error) {
	env, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion(region), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient()))
	if err != nil {
		return env, fmt.Errorf("cannot read AWS's settings: %w; correct the AWS_* variables or ~/.aws/config", err)
	}
	return env, nil
}

// fromEnvironment fills in p, and returns a transport with the proxy and CA bundle that the SDK would use.
func (c *Cloud) fromEnvironment(ctx context.Context, p *place) (*http.Transport, error) {
	env, err := loadEnvironment(ctx, p.region)
	if err != nil {
		return nil, err
	}
	metadata := imds.NewFromConfig(env, func(o *imds.Options) {
		o.Retryer, o.EnableFallback = sdk.NopRetryer{}, sdk.FalseTernary
		// The SDK's client would give up after half a second, whatever MetadataTimeout says.
		o.HTTPClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		if c.config.AlwaysAskMetadata {
			o.ClientEnableState = imds.ClientEnabled
		}
	})
	if p.instance == "" {
		p.instance, err = c.ask(ctx, metadata, "instance-id")
	}
	// An instance's interfaces are in its own region, whatever AWS_REGION says.
	if p.region == "" && err == nil {
		p.region, err = c.ask(ctx, metadata, "placement/region")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read this instance's metadata: %s; from a pod, run `aws ec2 modify-instance-metadata-options "+
			"--instance-id ID --http-put-response-hop-limit 2 --http-endpoint enabled`, or set router.aws.region and instance_id", router.Printable(err.Error()))
	}
	p.endpoint = cmp.Or(p.endpoint, configuredEndpoint(ctx, env), publicEndpoint(p.region))
	return env.HTTPClient.(*awshttp.BuildableClient).GetTransport(), nil
}

func (c *Cloud) ask(ctx context.Context, metadata *imds.Client, path string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.config.MetadataTimeout, 2*time.Second))
	defer cancel()
	answer, err := metadata.GetMetadata(ctx, &imds.GetMetadataInput{Path: path})
	if err != nil {
		return "", err
	}
	defer answer.Content.Close()
	text, err := io.ReadAll(io.LimitReader(answer.Content, 1<<10))
	if err == nil && !IsIdentifier(string(text), "") {
		err = fmt.Errorf("the answer for %s is not an identifier", path)
	}
	return string(text), err
}

// configuredEndpoint prefers a setting for EC2 to one for every service.
func configuredEndpoint(ctx context.Context, env sdk.Config) string {
	if ignore, _, _ := config.GetIgnoreConfiguredEndpoints(ctx, env.ConfigSources); ignore {
		return ""
	}
	for _, source := range env.ConfigSources {
		if s, ok := source.(interface {
			GetServiceBaseEndpoint(context.Context, string) (string, bool, error)
		}); ok {
			if endpoint, found, _ := s.GetServiceBaseEndpoint(ctx, "EC2"); found {
				return endpoint
			}
		}
	}
	return sdk.ToString(env.BaseEndpoint)
}

func publicEndpoint(region string) string {
	if strings.HasPrefix(region, "cn-") {
		return "https://ec2." + region + ".amazonaws.com.cn"
	}
	return "https://ec2." + region + ".amazonaws.com"
}

// fetchCredentials loads the chain afresh, so that no cache hands back what EC2 has just refused.
func (c *Cloud) fetchCredentials(ctx context.Context) (sdk.Credentials, error) {
	if c.config.Credentials != nil {
		return c.config.Credentials.Retrieve(ctx)
	}
	env, err := loadEnvironment(ctx, c.place.Load().region)
	if err != nil {
		return sdk.Credentials{}, err
	}
	got, err := env.Credentials.Retrieve(ctx)
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		// The SDK's error quotes what the process printed.
		err = errors.New("the profile's credential_process failed or did not print credentials in JSON, so try it by hand")
	}
	return got, err
}
