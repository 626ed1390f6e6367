package tencent

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	tcerr "github.com/tencentcloud/tencentcloud-sdk-go/tencentcloud/common/errors"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// Error is an answer of the API or its gateway, as opposed to a failure on the way.
type Error struct{ Action, Code, Message, RequestID string }

func (e *Error) Error() string {
	text := fmt.Sprintf("%s: %s: %s", e.Action, e.Code, e.Message)
	if e.RequestID != "" {
		text += " (request " + e.RequestID + ")"
	}
	return text
}

// in reports whether the code is one of the given ones, or below one of them.
func (e *Error) in(codes ...string) bool {
	for _, code := range codes {
		if e.Code == code || strings.HasPrefix(e.Code, code+".") {
			return true
		}
	}
	return false
}

// DLC does not publish its codes for these cases, and may pass on the Hive metastore's exceptions under a general one.
var (
	missingText   = regexp.MustCompile(`(?i)NoSuch(Object|Table|Database|Lock)|no such (lock|table|database)|not found|not exist|不存在`)
	duplicateText = regexp.MustCompile(`(?i)already ?exist|已存在|已经存在`)
)

func says(err error, text *regexp.Regexp, codes ...string) bool {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return false
	}
	general := e.in("InvalidParameter", "InvalidParameterValue", "FailedOperation", "InternalError") && !e.denied()
	return e.in(codes...) || (general && text.MatchString(e.Code+" "+e.Message))
}

// IsMissing reports whether the API said that what a request names does not exist.
func IsMissing(err error) bool { return says(err, missingText, "ResourceNotFound") }

// IsDuplicate reports whether the API said that what a request creates exists already.
func IsDuplicate(err error) bool { return says(err, duplicateText, "ResourceInUse") }

// IsThrottled reports whether a request was turned away for its rate.
func IsThrottled(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.in("RequestLimitExceeded")
}

// IsDenied reports whether the account may not make a request.
func IsDenied(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.denied()
}

func (e *Error) denied() bool {
	return e.in("AuthFailure", "UnauthorizedOperation") || strings.HasPrefix(e.Code, "FailedOperation.NoPermission")
}

func (c *Client) classify(service Service, action string, err error) error {
	sdk, ok := errors.AsType[*tcerr.TencentCloudSDKError](err)
	switch {
	case err == nil:
		return nil
	case ok && sdk.Unwrap() != nil:
		return fmt.Errorf("%s: %w", action, sdk.Unwrap())
	case !ok:
		return fmt.Errorf("%s: %w", action, err)
	}
	// For a reply that is not the API's, such as a gateway's error page, the message quotes all of it.
	e := &Error{Action: action, Code: sdk.Code, Message: fmt.Sprintf("%.500s", sdk.Message), RequestID: sdk.RequestId}
	if remedy := e.remedy(service, c.KeysFrom); remedy != "" {
		return fault.Refuse("%w: %s", e, remedy)
	}
	return e
}

// remedy is empty for an error that may pass.
func (e *Error) remedy(service Service, keysFrom string) string {
	switch {
	case e.in("AuthFailure.UnauthorizedOperation"):
		remedy := fmt.Sprintf("grant the account %s:%s in CAM", service.Name, e.Action)
		if service == DLC {
			remedy += ", for example with the policy QcloudDLCFullAccess"
		}
		return remedy
	case e.in("AuthFailure.SignatureExpire"):
		return "set this machine's clock"
	case e.in("AuthFailure.TokenFailure"):
		return "the session token is wrong or has expired: restart with new keys, or use instance_role"
	case e.in("AuthFailure"):
		return "check " + keysFrom
	case e.in("UnauthorizedOperation.UserNotExist"):
		return "add the account as a user in the DLC console, under permission management"
	case e.in("UnauthorizedOperation.UseComputingEngine", "FailedOperation.NoPermissionToUseTheDataEngine"):
		return "grant the account the use of the engine in the DLC console"
	case e.denied():
		return "grant the account data permissions on the database and table in the DLC console"
	case e.in("InvalidAction", "UnsupportedOperation", "UnsupportedRegion", "NoSuchVersion"):
		return "check catalog.region and catalog.url, and that this account's site offers the action"
	case IsMissing(e), IsDuplicate(e):
		return ""
	case e.in("InvalidParameter", "InvalidParameterValue", "UnknownParameter", "MissingParameter", "LimitExceeded", "RequestSizeLimitExceeded"):
		return "check the names and properties of the table against DLC's limits"
	}
	return ""
}
