// Package tencent calls Tencent Cloud's signed API within its rate limits.
package tencent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common"
	tchttp "github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common/http"
	"github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common/profile"
	"golang.org/x/time/rate"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/keys"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
)

// Service is one of the cloud's APIs.
type Service struct{ Name, Version string }

// The services in use.
var (
	DLC = Service{"dlc", "2021-01-25"}
	CAM = Service{"cam", "2019-01-16"}
	STS = Service{"sts", "2018-08-13"}
)

// SignatureLifetime is how long after it was signed a request is still accepted.
const SignatureLifetime = 5 * time.Minute

// Client is safe for concurrent use. Its fields do not change after the first call.
type Client struct {
	// Endpoint replaces <service>.tencentcloudapi.com; see host.
	Endpoint *url.URL
	Region   string
	Keys     keys.Source
	// KeysFrom says where Keys come from, in words that follow "check".
	KeysFrom string
	// Timeout limits one request.
	Timeout   time.Duration
	Transport http.RoundTripper

	limiters sync.Map // By action.
}

// Call makes a request that is safe to repeat. request and reply are the JSON of the action's input and output.
// A reply with an error code is an *Error, inside a fault.Refusal if a person must act.
func (c *Client) Call(ctx context.Context, service Service, action string, request, reply any) error {
	again := func(err error) bool { return remote.Transient(err) && !IsMissing(err) && !IsDuplicate(err) }
	return c.retry(ctx, again, service, action, request, reply)
}

// Submit is Call for a request that must not take effect twice: it is repeated only if it was turned away unread.
func (c *Client) Submit(ctx context.Context, service Service, action string, request, reply any) error {
	return c.retry(ctx, func(err error) bool { return IsThrottled(err) || remote.Unsent(err) }, service, action, request, reply)
}

func (c *Client) retry(ctx context.Context, again func(error) bool, service Service, action string, request, reply any) error {
	return remote.RetryIf(ctx, again, func(ctx context.Context) error {
		return c.Send(ctx, service, action, request, reply)
	})
}

// Send makes a request once.
func (c *Client) Send(ctx context.Context, service Service, action string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	if err := c.limiter(action).Wait(ctx); err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	k, err := c.Keys.Retrieve(ctx)
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // Without the cache's own preamble.
	}

	settings := profile.NewClientProfile()
	settings.Language, settings.DisableRegionBreaker, settings.HttpProfile.ReqTimeout = "en-US", true, 0
	if c.Endpoint != nil {
		settings.HttpProfile.Scheme, settings.HttpProfile.Endpoint = c.Endpoint.Scheme, host(c.Endpoint.Host, service)
	}
	sdk := new(common.Client).Init(c.Region).WithProfile(settings).WithHttpTransport(c.Transport).
		WithCredential(common.NewTokenCredential(k.AccessKeyID, k.SecretAccessKey, k.SessionToken))
	in := &rawRequest{BaseRequest: new(tchttp.BaseRequest).Init().WithApiInfo(service.Name, service.Version, action), body: body}
	in.SetContext(ctx)
	out := &rawReply{BaseResponse: &tchttp.BaseResponse{}, into: reply}
	return c.classify(service, action, sdk.Send(in, out))
}

// host derives a service's host from DLC's, so that dlc.internal.tencentcloudapi.com brings cam.internal.tencentcloudapi.com.
func host(dlcHost string, service Service) string {
	if domain, ok := strings.CutPrefix(dlcHost, DLC.Name+"."); ok {
		return service.Name + "." + domain
	}
	return dlcHost
}

// limiter paces an action a little below its default quota, which is counted for each second.
func (c *Client) limiter(action string) *rate.Limiter {
	perSecond, burst := rate.Limit(17), 3
	if action == "DescribeDMSTable" {
		perSecond, burst = 170, 30
	}
	limiter, _ := c.limiters.LoadOrStore(action, rate.NewLimiter(perSecond, burst))
	return limiter.(*rate.Limiter)
}

// rawRequest and rawReply keep the SDK from passing 64-bit ids through its untyped maps.
type rawRequest struct {
	*tchttp.BaseRequest
	body []byte
}

func (r *rawRequest) MarshalJSON() ([]byte, error) { return r.body, nil }

type rawReply struct {
	*tchttp.BaseResponse
	into any
}

func (r *rawReply) UnmarshalJSON(data []byte) error {
	var envelope struct{ Response json.RawMessage }
	if err := json.Unmarshal(data, &envelope); err != nil {
		return err
	}
	if envelope.Response == nil {
		return errors.New("not a reply of the cloud API")
	}
	if r.into == nil {
		return nil
	}
	return json.Unmarshal(envelope.Response, r.into)
}
