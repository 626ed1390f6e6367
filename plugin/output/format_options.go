package output

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
)

const formatOptions = "format_options"

func formatOptionsField() *service.ConfigField {
	flag := func(name, description string) *service.ConfigField {
		return service.NewBoolField(name).Description(description).Default(false)
	}
	return service.NewObjectField(formatOptions,
		flag("audit", "Store every change as a new row, updates and deletes too, with its operation, source time, position and offset. It needs `write_mode: append`."),
		service.NewStringField("audit_prefix").Description("What the names of the audit columns start with.").Default("_"),
		flag("audit_old_rows", "With `audit`, also store an update's old row, as the operation `update_before`."),
		flag("flattened", "For `debezium`: the records have been through `ExtractNewRecordState`."),
		service.NewBoolField("text_decimals").
			Description("For `debezium` with no schemas: whether the connector has `decimal.handling.mode=string`. "+
				"Left unset, decimals are base64, and one that is all digits is a bad row.").Optional(),
		service.NewStringAnnotatedEnumField("binary_encoding", map[string]string{
			format.BinaryRaw: "One character of ISO-8859-1 for each byte, as Canal and TiCDC send.",
			format.BinaryHex: "Two hex digits for each byte, as Tencent DTS sends.",
		}).Description("For `canal`: how binary values and geometries are spelled. "+
			"Left unset it is `raw`, but a value that may be hex is a bad row in a record with no `sqlType`.").Optional(),
		flag("keep_enum_numbers", "For `canal`: store the number of an ENUM or SET whose labels the record does not list, instead of refusing it."),
		flag("delete_on_tombstone", "For `row` and `debezium`: a Kafka record with no value deletes the row that its JSON key names. `flattened` implies it."),
		service.NewStringField("unavailable_value").
			Description("For `row`, `debezium` and `ogg`: the source's marker for a value that did not change and was not sent, if it is not the usual one.").Default(""),
		flag("ignore_ddl", "For `canal` and `maxwell`: pass over DDL other than TRUNCATE, and so follow no renamed column."),
		flag("keep_envelopes", "For `row`: store records that look like another format's change events, instead of refusing them."),
	).Description("Settings of the `format`.").Advanced()
}

// formatOptions reads the field into o, whose Format is set, and refuses what would have no effect.
func (r *reader) formatOptions(o *format.Options, rules []*route.Rule) {
	upserts := slices.ContainsFunc(rules, func(r *route.Rule) bool { return !r.Skip && r.Settings.Upserts() })
	if !r.conf.Contains(formatOptions) {
		o.Statements, o.AppendsOnly = true, !upserts
		return
	}
	own := &reader{conf: r.conf.Namespace(formatOptions)}
	only := func(name string, set bool, formats ...string) {
		if set && !slices.Contains(formats, o.Format) {
			own.fail(fmt.Errorf("%s applies only to format %s, and `format` is %s", name, strings.Join(formats, " or "), o.Format))
		}
	}
	flag := func(name string, formats ...string) (on bool) {
		read(own, name, own.conf.FieldBool, &on)
		only(name, on, formats...)
		return on
	}
	o.Audit.Enabled = flag("audit", format.Formats...)
	o.Audit.OldRows = flag("audit_old_rows", format.Formats...)
	o.Flattened = flag("flattened", "debezium")
	o.EnumNumbers = flag("keep_enum_numbers", "canal")
	if own.conf.Contains("text_decimals") {
		o.TextDecimals = flag("text_decimals", "debezium")
		o.Base64Decimals = !o.TextDecimals
	}
	if own.conf.Contains("binary_encoding") {
		read(own, "binary_encoding", own.conf.FieldString, &o.BinaryEncoding)
		only("binary_encoding", true, "canal")
		o.BinaryEncoding = strings.ToLower(o.BinaryEncoding)
		if o.BinaryEncoding != format.BinaryHex && o.BinaryEncoding != format.BinaryRaw {
			own.fail(fmt.Errorf("binary_encoding: %q is not hex or raw", o.BinaryEncoding))
		}
	}
	o.DeleteOnTombstone = flag("delete_on_tombstone", "row", "debezium")
	o.KeepEnvelopes = flag("keep_envelopes", "row")
	o.Statements = !flag("ignore_ddl", "canal", "maxwell")
	o.AppendsOnly = !upserts && !o.Audit.Enabled
	read(own, "audit_prefix", own.conf.FieldString, &o.Audit.Prefix)
	read(own, "unavailable_value", own.conf.FieldString, &o.UnavailableValue)
	only("unavailable_value", o.UnavailableValue != "", "row", "debezium", "ogg")

	if o.Audit.OldRows && !o.Audit.Enabled {
		own.fail(errors.New("audit_old_rows needs audit: true"))
	}
	if o.Audit.Enabled && upserts {
		own.fail(errors.New("audit makes a new row of every change, so it needs write_mode: append; to keep a mirror too, use two outputs under `broker`"))
	}
	if own.err != nil {
		r.fail(fmt.Errorf("%s.%w", formatOptions, own.err))
	}
}
