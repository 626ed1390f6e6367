package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/apache/iceberg-go"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

// typmodOffset is what the server adds to every type modifier.
const typmodOffset = 4

// pgType is one row of pg_type.
type pgType struct {
	Name string `json:"name"`
	// Base and BaseMod are what a domain is defined over.
	Base    uint32 `json:"base,omitempty"`
	BaseMod int32  `json:"base_mod"`
	// Element is set for an array, and Dims for a domain over one.
	Element uint32 `json:"element,omitempty"`
	Dims    int    `json:"dims,omitempty"`
	// Delimiter separates values of this type within an array.
	Delimiter byte `json:"delimiter"`
	// Equals is the type's own equality operator, if an extension defines it outside the search path.
	Equals string `json:"equals,omitempty"`
}

// codec is how one column is stored in the lake, and how its values get there.
type codec struct {
	lakeType   iceberg.Type
	sourceType string
	// text reads the server's text form. binary is nil for a type whose text is as cheap, or is what the lake keeps.
	text, binary parser
}

var builtins = map[uint32]codec{
	pgtype.BoolOID:        {iceberg.PrimitiveTypes.Bool, "boolean", parseBool, binaryBool},
	pgtype.Int2OID:        {iceberg.PrimitiveTypes.Int32, "smallint", parseInteger, nil},
	pgtype.Int4OID:        {iceberg.PrimitiveTypes.Int32, "integer", parseInteger, binaryInteger},
	pgtype.Int8OID:        {iceberg.PrimitiveTypes.Int64, "bigint", parseInteger, binaryBigint},
	pgtype.OIDOID:         {iceberg.PrimitiveTypes.Int64, "oid", parseInteger, nil},
	pgtype.Float4OID:      {iceberg.PrimitiveTypes.Float32, "real", parseReal, binaryReal},
	pgtype.Float8OID:      {iceberg.PrimitiveTypes.Float64, "double precision", parseDouble, binaryDouble},
	pgtype.DateOID:        {iceberg.PrimitiveTypes.Date, "date", parseDate, binaryDate},
	pgtype.TimeOID:        {iceberg.PrimitiveTypes.Time, "time", parseTime, binaryTime},
	pgtype.TimestampOID:   {iceberg.PrimitiveTypes.Timestamp, "timestamp", parseTimestamp, binaryTimestamp},
	pgtype.TimestamptzOID: {iceberg.PrimitiveTypes.TimestampTz, "timestamptz", parseTimestamptz, binaryTimestamptz},
	pgtype.UUIDOID:        {iceberg.PrimitiveTypes.UUID, "uuid", parseUUID, typed.Row.UUID},
	pgtype.ByteaOID:       {iceberg.PrimitiveTypes.Binary, "bytea", parseBytea, typed.Row.Binary},
}

// types resolves type OIDs through the catalog, and remembers them. It is not safe for concurrent use.
type types struct {
	conn *pgx.Conn
	// known is replaced, never changed, so a checkpoint can hold it.
	known map[uint32]pgType
}

// lookup returns a nameless type for one that has been dropped since the log named it.
func (ts *types) lookup(ctx context.Context, oid uint32) (pgType, error) {
	t, ok := ts.known[oid]
	if ok {
		return t, nil
	}
	err := ts.conn.QueryRow(ctx, `
		SELECT typname, typbasetype, typtypmod, CASE WHEN typinput = 'array_in'::regproc THEN typelem ELSE 0 END,
		       typndims, typdelim,
		       coalesce((SELECT format('OPERATOR(%s.=)', typnamespace::regnamespace) FROM pg_operator
		                 WHERE (oprname, oprleft, oprright, oprnamespace) = ('=', t.oid, t.oid, typnamespace) AND t.oid >= 16384), '')
		FROM pg_type t WHERE oid = $1`, oid).Scan(&t.Name, &t.Base, &t.BaseMod, &t.Element, &t.Dims, &t.Delimiter, &t.Equals)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return t, fmt.Errorf("look up type %d: %w", oid, err)
	}
	known := map[uint32]pgType{oid: t}
	maps.Copy(known, ts.known)
	ts.known = known
	return t, nil
}

// codec maps a column's type. dims is the number of dimensions that an array column declares.
func (ts *types) codec(ctx context.Context, oid uint32, mod int32, dims int) (codec, error) {
	if c, ok := builtins[oid]; ok {
		return c, nil
	}
	if oid == pgtype.NumericOID {
		return numericCodec(mod), nil
	}
	t, err := ts.lookup(ctx, oid)
	switch {
	case err != nil:
		return codec{}, err
	case t.Base != 0:
		return ts.codec(ctx, t.Base, t.BaseMod, t.Dims)
	case t.Element != 0:
		return ts.arrayCodec(ctx, t.Element, mod, max(dims, 1))
	case t.Name == "geometry" || t.Name == "geography":
		return codec{iceberg.PrimitiveTypes.Binary, t.Name, parseGeometry, nil}, nil
	}
	return codec{iceberg.PrimitiveTypes.String, t.Name, typed.Row.Text, nil}, nil
}

// equals returns the operator that compares values of a type whose codec has been made.
func (ts *types) equals(oid uint32) string {
	t := ts.known[oid]
	if t.Base != 0 {
		return ts.equals(t.Base)
	}
	return cmp.Or(t.Equals, "=")
}

func (ts *types) arrayCodec(ctx context.Context, element uint32, mod int32, dims int) (codec, error) {
	t, err := ts.lookup(ctx, element)
	if err != nil {
		return codec{}, err
	}
	c, err := ts.codec(ctx, element, mod, 0)
	if err != nil {
		return codec{}, err
	}
	for range dims {
		c.lakeType = &iceberg.ListType{Element: c.lakeType}
	}
	return codec{c.lakeType, "array", array{c.text, t.Delimiter, dims}.parse, nil}, nil
}

func numericCodec(mod int32) codec {
	lakeType := numericType(mod)
	if lakeType == iceberg.PrimitiveTypes.String {
		return codec{lakeType, "numeric", typed.Row.Text, nil}
	}
	return codec{lakeType, "numeric", parseDecimal, nil}
}

// numericType returns the narrowest decimal that holds every value of a numeric, or string if none does.
func numericType(mod int32) iceberg.Type {
	if mod < typmodOffset {
		return iceberg.PrimitiveTypes.String
	}
	mod -= typmodOffset
	// The scale is a signed field of 11 bits. It may be negative, or exceed the precision.
	precision, scale := int(mod>>16), int(mod<<21>>21)
	return change.DecimalType(precision, scale)
}
