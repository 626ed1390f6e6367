package value

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// ErrMismatch says that logged rows do not have the layout that a definition gives.
var ErrMismatch = errors.New("the logged rows do not match the table's definition")

// storedAs lists the binlog types that each column type may have.
var storedAs = map[string][]byte{
	"tinyint": {mysql.MYSQL_TYPE_TINY}, "smallint": {mysql.MYSQL_TYPE_SHORT}, "mediumint": {mysql.MYSQL_TYPE_INT24},
	"int": {mysql.MYSQL_TYPE_LONG}, "bigint": {mysql.MYSQL_TYPE_LONGLONG}, "decimal": {mysql.MYSQL_TYPE_NEWDECIMAL},
	"float": {mysql.MYSQL_TYPE_FLOAT}, "double": {mysql.MYSQL_TYPE_DOUBLE}, "bit": {mysql.MYSQL_TYPE_BIT},
	"year": {mysql.MYSQL_TYPE_YEAR}, "date": {mysql.MYSQL_TYPE_DATE},
	"time":      {mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_TIME},
	"datetime":  {mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_DATETIME},
	"timestamp": {mysql.MYSQL_TYPE_TIMESTAMP2, mysql.MYSQL_TYPE_TIMESTAMP},
	"char":      {mysql.MYSQL_TYPE_STRING}, "binary": {mysql.MYSQL_TYPE_STRING},
	"uuid": {mysql.MYSQL_TYPE_STRING}, "inet4": {mysql.MYSQL_TYPE_STRING}, "inet6": {mysql.MYSQL_TYPE_STRING},
	"varchar":   {mysql.MYSQL_TYPE_VARCHAR, binlog.TypeVarcharCompressed},
	"varbinary": {mysql.MYSQL_TYPE_VARCHAR, binlog.TypeVarcharCompressed},
	"text":      {mysql.MYSQL_TYPE_BLOB, binlog.TypeBlobCompressed},
	"blob":      {mysql.MYSQL_TYPE_BLOB, binlog.TypeBlobCompressed},
	"enum":      {mysql.MYSQL_TYPE_ENUM}, "set": {mysql.MYSQL_TYPE_SET}, "json": {mysql.MYSQL_TYPE_JSON},
	"geometry": {mysql.MYSQL_TYPE_GEOMETRY}, "vector": {mysql.MYSQL_TYPE_VECTOR, mysql.MYSQL_TYPE_VARCHAR},
}

// ForBinlog returns the encoder for row images. layout has an entry for each column of t.
func (env Env) ForBinlog(t *sqlddl.Table, layout []binlog.Column) (Encoder, error) {
	if len(layout) != len(t.Columns) {
		return nil, fmt.Errorf("%w: they have %d columns, not %d", ErrMismatch, len(layout), len(t.Columns))
	}
	e := make(Encoder, len(t.Columns))
	for i, c := range t.Columns {
		stored := layout[i]
		sized := slices.Contains([]string{"decimal", "time", "datetime", "timestamp", "binary"}, c.Type)
		if !slices.Contains(storedAs[c.Type], stored.Type) || sized && (stored.Size != c.Size || stored.Scale != c.Scale) {
			return nil, fmt.Errorf("%w: column %s is not stored as its %s would be", ErrMismatch, c.Name, c.Type)
		}
		encode, err := env.storedEncoder(c, stored)
		if err != nil {
			return nil, err
		}
		if stored.Type == binlog.TypeBlobCompressed || stored.Type == binlog.TypeVarcharCompressed {
			encode = inflated(encode)
		}
		e[i] = member{c.Name, i, encode}
	}
	return e, nil
}

func (env Env) storedEncoder(c sqlddl.Column, stored binlog.Column) (encodeFunc, error) {
	switch c.Type {
	case "decimal":
		return decimalEncoder(c.Size, c.Scale), nil
	case "year":
		return addYear, nil
	case "date", "time", "datetime", "timestamp":
		return temporalEncoder(c, stored), nil
	case "binary":
		return padded(c.Size, addBytes), nil
	case "enum", "set":
		return env.labelEncoder(c), nil
	case "json":
		return (&jsonPrinter{JSONStyle: env.JSON}).encode, nil
	}
	return env.sharedEncoder(c)
}

// inflated reads a value of one of MariaDB's COMPRESSED columns. Its first byte is 0 if the rest is as
// given, and otherwise says how long the length is and whether zlib's header follows it.
func inflated(encode encodeFunc) encodeFunc {
	const lengthBytes, bare, zlibHeader = 7, 8, 2
	return func(row typed.Row, value []byte) (typed.Row, error) {
		if len(value) == 0 || value[0] == 0 {
			return encode(row, value[min(1, len(value)):])
		}
		skip := 1 + int(value[0]&lengthBytes)
		if value[0]&bare == 0 {
			skip += zlibHeader
		}
		whole, err := io.ReadAll(flate.NewReader(bytes.NewReader(value[min(skip, len(value)):])))
		if err != nil {
			return nil, fmt.Errorf("decompress: %w", err)
		}
		return encode(row, whole)
	}
}
