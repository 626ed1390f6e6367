package catalog

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/dlc"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

const managedStorageAdvice = "native tables are in DLC's managed storage: remove the catalog property vended-credentials, " +
	"or turn on third-party access in DLC and attach the policy that it shows to the account"

// describeKeys says which keys a dlc catalog uses at a location, in words that follow a sentence about it.
// The remedy is what to do if they are refused, where the error does not say.
func (c Config) describeKeys(location string) (words, remedy string) {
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
