package catalog

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/dlc"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

const managedStorageAdvice = "native tables are in DLC's managed storage: remove the catalog property vended-credentials, " +
	"or turn on third-party access in DLC and attach the policy that it shows to the account"

// describeKeys says which keys a dlc catalog uses at a location, in words that follow a sentence about it.
// The remedy is what to do if they are refused, where the error does not say.
func describeKeys(c Config, location string) (words, remedy string) {
	vended, _ := c.vendsKeys() // Open has refused a bad value.
	own := "the keys of the TENCENTCLOUD_* variables"
	if c.Storage.Credentials.IsSet() {
		own = "the keys of storage.credentials"
	} else if c.Credentials.IsSet() {
		own = "the keys of catalog.credentials"
	}
	switch {
	case !dlc.IsManaged(location):
		return " (not a managed bucket, so with " + own + ")", ""
	case vended:
		return " (a managed bucket, so with temporary keys from DescribeLakeFsAccess)", ""
	}
	return " (a managed bucket, but with " + own + ", as vended-credentials asks)", managedStorageAdvice
}

// CheckCreation reports how a dlc catalog, which Open returned, would create tables. why says what makes a run
// create some, and is empty if nothing does. Other catalogs have only one way, and get no finding.
func CheckCreation(ctx context.Context, cat lake.Catalog, why string, report *check.Report) {
	const subject = "creating tables"
	onDLC, ok := cat.(*opened).Catalog.(*dlc.Catalog)
	if !ok {
		return
	}
	switch client := onDLC.Client; {
	case client.Engine != "":
		if report.Passed(subject, client.CheckEngine(ctx)) {
			report.OK(subject, "by SQL tasks on the Spark engine %s", client.Engine)
		}
	case why != "":
		report.Warn(subject,
			why+", so a run would rest on CreateDMSTable, which is unproven: none of Tencent's clients calls it",
			"name a Spark engine in catalog.engine, or try the call with check --write-test")
	}
}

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
