package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/keys"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
)

// Options say how to reach buckets.
type Options struct {
	Endpoint, Region string
	PathStyle        bool
	// S3Keys sign for s3:// locations, and COSKeys for cosn:// and lakefs:// ones.
	S3Keys, COSKeys keys.Source
	// Vend, if set, is asked once for each COS bucket, with the first URI in it. Unless it returns nil,
	// its keys take the place of COSKeys there.
	Vend func(uri string) *Vended
	// Timeout limits one request.
	Timeout time.Duration
	// Transport is shared by every store of a catalog.
	Transport http.RoundTripper
}

// Vended is keys that a catalog hands out for one bucket.
type Vended struct {
	Keys keys.Source
	// Remedy is what to do when storage denies them, since the account's own rights and keys play no part.
	Remedy string
}

// service is one S3 endpoint, with the keys for it.
type service struct {
	client  *s3.Client
	keys    keys.Source
	timeout time.Duration
	// denied, if set, is the remedy for each denial of the keys.
	denied string
}

func newService(o Options, source keys.Source) *service {
	options := s3.Options{
		Region:       cmp.Or(o.Region, "us-east-1"),
		UsePathStyle: o.PathStyle,
		Credentials:  source,
		HTTPClient: &http.Client{
			Transport:     o.Transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		// The SDK's retries do not cover reading a reply's body; ours do.
		Retryer: aws.NopRetryer{},
		// COS refuses the chunked uploads with a trailing checksum that the SDK otherwise sends.
		RequestChecksumCalculation:   aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation:   aws.ResponseChecksumValidationWhenRequired,
		ContinueHeaderThresholdBytes: -1,
	}
	if o.Endpoint != "" {
		options.BaseEndpoint = &o.Endpoint
	}
	return &service{client: s3.New(options), keys: source, timeout: o.Timeout}
}

// withMD5 adds the Content-MD5 header, which COS demands of bulk deletes and checks on uploads.
// It takes the place of the CRC that the SDK puts on bulk deletes whatever its settings.
func withMD5(o *s3.Options) {
	o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware, func(stack *middleware.Stack) error {
		_, err := stack.Finalize.Remove("AWSChecksum:ComputeInputPayloadChecksum")
		return err
	})
}

// object is a file in a bucket.
type object struct {
	*service
	uri, bucket, key string
}

// Of returns the bucket of a URI. In lakefs://<hex>@<bucket>/<key>, what comes before the @ plays no part in
// reaching the file.
func Of(uri string) string {
	_, rest, _ := strings.Cut(uri, "://")
	authority, _, _ := strings.Cut(rest, "/")
	return authority[strings.LastIndexByte(authority, '@')+1:]
}

// cosService returns the service whose keys open a COS bucket. It goes by the whole authority of the URI,
// as Hadoop does, since DLC may hand out other keys for each <hex> of a lakefs:// bucket.
func (s *Store) cosService(authority, uri string) *service {
	if s.cosOptions.Vend == nil {
		return s.cos
	}
	if known, ok := s.byBucket.Load(authority); ok {
		return known.(*service)
	}
	chosen := s.cos
	if vended := s.cosOptions.Vend(uri); vended != nil {
		chosen = newService(s.cosOptions, vended.Keys)
		chosen.denied = vended.Remedy
	}
	first, _ := s.byBucket.LoadOrStore(authority, chosen)
	return first.(*service)
}

// locate splits a URI as Iceberg's engines do, decoding nothing.
func (s *Store) locate(uri string) (object, error) {
	scheme, rest, _ := strings.Cut(uri, "://")
	authority, key, _ := strings.Cut(rest, "/")
	o := object{uri: uri, bucket: Of(uri), key: key}
	switch scheme {
	case "s3", "s3a", "s3n":
		o.service = s.s3
	case "cosn", "cos", "lakefs":
		if s.cos == nil {
			return o, fault.Refuse("the region of %s is unknown: set storage.region", uri)
		}
		o.service = s.cosService(authority, uri)
	}
	if o.service == nil || o.bucket == "" {
		return o, fault.Refuse("cannot reach %s: a location starts with s3://, cosn://, lakefs:// or file://", uri)
	}
	return o, nil
}

// do makes a request that is safe to repeat. verb names it in errors.
func (o object) do(ctx context.Context, verb string, request func(context.Context) error) error {
	renewed := false
	err := remote.Retry(ctx, o.timeout, func(ctx context.Context) error {
		if _, err := o.keys.Retrieve(ctx); err != nil {
			return cmp.Or(errors.Unwrap(err), err) // Without the cache's own preamble.
		}
		err := o.classify(request(ctx))
		// Keys can end before their time, and servers differ in how they say so.
		if fault.IsRefusal(err) && !renewed {
			renewed = true
			o.keys.Invalidate()
			err = o.classify(request(ctx))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s %s: %w", verb, o.uri, err)
	}
	return nil
}

const (
	checkKeys   = "check storage.credentials"
	checkRegion = "set storage.region to the bucket's region"
)

var remedies = map[string]string{
	"AccessDenied": "let the account get, put, delete and list objects there " +
		"(on COS: cos:GetObject, cos:PutObject, cos:DeleteObject, cos:GetBucket and the multipart upload actions)",
	"InvalidAccessKeyId":           checkKeys,
	"SignatureDoesNotMatch":        checkKeys,
	"InvalidToken":                 checkKeys,
	"ExpiredToken":                 "the temporary keys have expired: restart with new ones, or use instance_role",
	"RequestTimeTooSkewed":         "set this machine's clock",
	"NoSuchBucket":                 "create the bucket, or check storage.endpoint and storage.region",
	"PathStyleDomainForbidden":     "set storage.force_path_style_urls to false",
	"PermanentRedirect":            checkRegion,
	"AuthorizationHeaderMalformed": checkRegion,
}

var denials = []string{"AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken"}

func (s *service) classify(err error) error {
	api, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	code, status := api.ErrorCode(), http.StatusOK // A bulk delete reports errors in a successful reply.
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		status = reply.HTTPStatusCode()
	}
	switch remedy, known := remedies[code]; {
	case s.denied != "" && slices.Contains(denials, code):
		return fault.Refuse("%s (%s): %s", code, api.ErrorMessage(), s.denied)
	case known:
		return fault.Refuse("%s (%s): %s", code, api.ErrorMessage(), remedy)
	case code == "NoSuchUpload":
		return errNoUpload
	case code == "NoSuchKey":
		return fs.ErrNotExist
	case code == "RequestTimeout", code == "BadDigest", code == "IncompleteBody",
		status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests:
		return err
	case status >= 300 && status < 500:
		return fault.Refuse("%s (%s), HTTP %d: check the storage settings and the account's rights", code, api.ErrorMessage(), status)
	}
	return err
}
