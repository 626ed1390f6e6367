package feed

import "github.com/dlc-iceberg/dlc-connect/internal/source"

// Audit is what the pipeline's outputs ask for with `format_options.audit` and `audit_old_rows`.
type Audit struct{ Enabled, OldRows bool }

// withOldRows completes a target with what the pipeline needs of updates' old rows.
//
// Rows go singly where a processor may look at them. A filter can then pass a row and drop its update, and a
// mapping can derive the key from any column. Either way only the old row, sent through the same processors,
// can say which stored row has to go.
func (f *Feed) withOldRows(target source.Handling) source.Handling {
	target.WholeRows = !f.Pack
	if f.Numbered() {
		target.Audit, target.KeepsOldRows = f.Audit.Enabled, f.Audit.OldRows
		target.OldRows = f.Audit.OldRows || !f.Pack && !target.Append
	}
	return target
}
