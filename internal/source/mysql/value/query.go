package value

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// RawResults makes a session send text in each column's own character set, as ForQuery expects.
const RawResults = "SET character_set_results = NULL"

// SelectList returns the expressions that ForQuery's encoder reads.
func SelectList(t *sqlddl.Table) string {
	list := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		list[i] = sqlddl.Quote(c.Name)
		if c.Type == "uuid" || c.Type == "inet4" || c.Type == "inet6" {
			list[i] = "CAST(" + list[i] + " AS BINARY(" + strconv.Itoa(addressBytes(c)) + "))"
		}
	}
	return strings.Join(list, ", ")
}

// ForQuery returns the encoder for the result of SelectList in the binary protocol, in a session in UTC.
func (env Env) ForQuery(t *sqlddl.Table) (Encoder, error) {
	e := make(Encoder, len(t.Columns))
	for i, c := range t.Columns {
		encode, err := env.queryEncoder(c)
		if err != nil {
			return nil, err
		}
		e[i] = member{c.Name, i, encode}
	}
	return e, nil
}

func (env Env) queryEncoder(c sqlddl.Column) (encodeFunc, error) {
	digits := c.Size
	switch c.Type {
	case "decimal":
		return addDecimalText, nil
	case "year":
		return addUnsigned, nil
	case "date", "datetime", "timestamp":
		kind := dateKinds[c.Type]
		return func(row typed.Row, v []byte) (typed.Row, error) {
			m := sentDate(v)
			return m.addDate(row, kind, digits), nil
		}, nil
	case "time":
		return func(row typed.Row, v []byte) (typed.Row, error) {
			m := sentTime(v)
			return m.addTime(row, digits), nil
		}, nil
	case "enum", "set":
		return env.textEncoder(c.Charset)
	case "json":
		return addJSONText, nil
	}
	return env.sharedEncoder(c)
}

// sentDate reads a date and time. The server leaves out the last parts if they are zero.
func sentDate(value []byte) moment {
	var v [11]byte
	copy(v[:], value)
	return moment{
		year: uint64(binary.LittleEndian.Uint16(v[:])), month: uint64(v[2]), day: uint64(v[3]),
		hour: uint64(v[4]), minute: uint64(v[5]), second: uint64(v[6]), micro: uint64(binary.LittleEndian.Uint32(v[7:])),
	}
}

// sentTime reads a sign, a count of days, and a time of day.
func sentTime(value []byte) moment {
	var v [12]byte
	copy(v[:], value)
	return moment{
		negative: v[0] != 0, hour: 24*uint64(binary.LittleEndian.Uint32(v[1:])) + uint64(v[5]),
		minute: uint64(v[6]), second: uint64(v[7]), micro: uint64(binary.LittleEndian.Uint32(v[8:])),
	}
}

// addJSONText escapes the line ends that older servers leave bare within base64, where they are not valid JSON.
func addJSONText(row typed.Row, text []byte) (typed.Row, error) {
	if bytes.IndexByte(text, '\n') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte(`\n`))
	}
	return row.Text(text), nil
}
