package catalog

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
)

// advisedPolicies are those that Tencent's guides have users attach.
var advisedPolicies = []string{"QcloudDLCFullAccess", "QcloudWeDataExternalAccess"}

// checkAccount gives only advice: custom policies can grant the same, and the other checks show what works.
func checkAccount(ctx context.Context, c Config, transport http.RoundTripper, report *check.Report) {
	client, err := c.dlcClient(transport)
	if !report.Passed("account", err) {
		return
	}
	caller, err := client.API.Caller(ctx)
	if err != nil {
		report.Warn("account", "cannot tell whose the credentials are: "+err.Error(), "")
		return
	}
	report.OK("account", "the credentials are those of %s", caller.ARN)
	if caller.IsRoot() {
		report.OK("policies", "a root account needs none")
		return
	}
	policies, err := client.API.Policies(ctx, caller)
	if err != nil {
		report.Warn("policies", "cannot list them, which a pipeline does not need: "+err.Error(), "")
		return
	}
	for _, policy := range advisedPolicies {
		if slices.Contains(policies, policy) {
			report.OK("policies", "%s is attached", policy)
		} else {
			report.Warn("policies", fmt.Sprintf("%s is not among the account's policies (%s)", policy, cmp.Or(strings.Join(policies, ", "), "it has none")), "attach it in CAM if DLC denies access")
		}
	}
}
