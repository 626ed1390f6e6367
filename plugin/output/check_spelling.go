package output

import (
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// spelledApart reports the names that become one only by being reduced, and returns whether there are none.
func spelledApart(uses []use, report *check.Report) bool {
	apart, owners := true, map[lake.Name]route.Spelling{}
	for _, u := range uses {
		apart = report.Passed(u.subject(), u.CheckSpelling(owners[u.Name])) && apart
		owners[u.Name] = owners[u.Name].Or(u.Spelling)
	}
	return apart
}

// checkOwner refuses an existing table that belongs to another name. If a database input writes it, the
// source may have been renamed, which only a run can tell.
func (u use) checkOwner(t *lake.Table) error {
	if u.source != nil && !owners.Of(t.Metadata.Properties()).NoneRegistered() {
		return nil
	}
	return write.CheckSpelling(t.Metadata.Properties(), u.Target)
}
