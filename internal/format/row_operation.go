package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

var rowOperations = map[string]change.Op{
	"": change.Write, "write": change.Write, "upsert": change.Write,
	"read": change.Load, "r": change.Load,
	"insert": change.Insert, "create": change.Insert, "c": change.Insert, "i": change.Insert,
	"update": change.Update, "update_after": change.Update, "replace": change.Update, "u": change.Update,
	"delete": change.Delete, "d": change.Delete,
}

const ownOperation = "if the key is the application's own, remove it with the mapping `meta operation = deleted()`"

var errTruncateWithRow = errors.New("metadata `operation` is truncate, but the message holds a row: " +
	"to empty the table, send an empty message or {}; " + ownOperation)

// operation reads the metadata `operation`, whose text is name. Many inputs copy a sender's headers into the
// metadata, so the word alone never empties a table or has a row passed over.
func (r *rows) operation(name string, m message) (change.Op, error) {
	word := strings.ToLower(strings.TrimSpace(name))
	if op, known := rowOperations[word]; known {
		return op, nil
	}
	switch word {
	case "truncate":
		if slices.ContainsFunc(m.records, holdsValues) {
			return 0, errTruncateWithRow
		}
		return change.Truncate, nil
	case "begin", "commit":
		if fromConnectCDC(m.meta) {
			return notRow, nil
		}
		return change.Write, nil
	case "update_before":
		origin := OriginOf(m.meta)
		if r.options.Audit.OldRows || origin != nil && origin.Shape != nil {
			return change.UpdateBefore, nil
		}
		// SQL Server logs a change of key as a delete and an insert, so its old rows matter only to an audit table.
		if fromConnectCDC(m.meta) {
			return notRow, nil
		}
	default:
		// Elsewhere the word may be someone's name for a delete.
		if r.options.AppendsOnly {
			return change.Write, nil
		}
	}
	return 0, fmt.Errorf("metadata `operation` is %q; it must be read, insert, update, delete or truncate, or be absent; %s",
		jsonscan.Excerpt([]byte(name)), ownOperation)
}

// fromConnectCDC reports whether a message has the metadata of Redpanda Connect's PostgreSQL or SQL Server input.
func fromConnectCDC(meta Metadata) bool {
	return metaText(meta, "lsn", "database_schema") != ""
}

func holdsValues(record []byte) bool {
	return string(record) != "null" && len(bytes.Trim(record, "{} \t\r\n")) > 0
}
