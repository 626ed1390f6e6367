package format

import (
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// recognize returns the format of which a record is a change event, or "" if there is none.
func recognize(record []byte) string {
	if !isObject(record) {
		return ""
	}
	var op, opType, kind, image, data, isDDL, database, schema, payload, source, ts []byte
	_ = visitMembers(record, func(name, value []byte) {
		switch string(name) {
		case "op":
			op = value
		case "op_type":
			opType = value
		case "type":
			kind = value
		case "before", "after":
			if isObject(value) {
				image = value
			}
		case "data":
			data = value
		case "isDdl":
			isDDL = value
		case "database":
			database = value
		case "schema":
			schema = value
		case "payload":
			payload = value
		case "source":
			source = value
		case "ts":
			ts = value
		}
	})
	switch {
	case isString(op) && (image != nil || member(source, "connector") != nil):
		return formatDebezium
	case isObject(payload) && (isArray(member(schema, "fields")) || isString(member(payload, "op")) && isObject(member(payload, "source"))):
		return formatDebezium
	case isString(opType) && image != nil:
		return formatOGG
	case isString(kind) && isDDL != nil:
		return formatCanal
	case isString(kind) && isString(database) && isObject(data) && isNumber(ts):
		return formatMaxwell
	}
	return ""
}

// mayBeEnvelope passes over most plain rows at the cost of one comparison: it looks at the first name
// only, which for an envelope is one of a few, whether in the producer's order or sorted.
func mayBeEnvelope(record []byte) bool {
	switch string(firstName(record)) {
	case "before", "after", "op", "source", "schema", "payload", "data", "database", "commit", "table", "op_type":
		return true
	}
	return false
}

// firstName returns the name of a record's first member, or the start of a long one.
func firstName(record []byte) []byte {
	start := 0
	for i, b := range record[:min(len(record), 40)] {
		if b == '"' && start > 0 {
			return record[start:i]
		} else if b == '"' {
			start = i + 1
		}
	}
	return record[start:min(len(record), 40)]
}

// wrongFormat explains a record that the configured format cannot read because of problem.
func wrongFormat(configured string, record []byte, problem string) error {
	switch other := recognize(record); {
	case other != "" && other != configured:
		return fmt.Errorf("`format` is %s, but the record looks like %s; set `format: %s`: %s", configured, other, other, jsonscan.Excerpt(record))
	case other == "" && isObject(record):
		return fmt.Errorf("`format` is %s, but the record %s and looks like a plain row; set `format: row`: %s", configured, problem, jsonscan.Excerpt(record))
	}
	return fmt.Errorf("`format` is %s, but the record %s: %s", configured, problem, jsonscan.Excerpt(record))
}
