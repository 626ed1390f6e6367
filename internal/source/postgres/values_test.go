package postgres

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

func printed(parse parser, text string) string {
	return string(typed.Value(parse(nil, []byte(text))).AppendJSON(nil))
}

func TestStringsSurviveJSON(t *testing.T) {
	var ascii []byte
	for c := range byte(127) {
		ascii = append(ascii, c+1)
	}
	for _, text := range []string{"", string(ascii), "订单\u2028", strings.Trim(change.Unchanged, `"`)} {
		spelled := printed(typed.Row.Text, text)
		require.NotEqual(t, change.Unchanged, spelled)
		var back string
		require.NoError(t, json.Unmarshal([]byte(spelled), &back))
		require.Equal(t, text, back)
	}
}

func TestValuesThatTheLakeCannotHoldKeepTheirText(t *testing.T) {
	integers := array{parseInteger, ',', 1}.parse
	for text, parse := range map[string]parser{
		"infinity":                  parseTimestamptz,
		"-infinity":                 parseTimestamp,
		"0044-03-15 12:00:00 BC":    parseTimestamp,
		"0044-03-15 12:00:00+00 BC": parseTimestamptz,
		"[0:1]={1,2}":               integers,
		"{{1},{2}}":                 integers,
	} {
		require.Equal(t, `"`+text+`"`, printed(parse, text))
	}
}

func TestNumericOfAnyScaleFits(t *testing.T) {
	for want, mod := range map[string][2]int32{"decimal(5, 0)": {3, -2}, "decimal(5, 5)": {3, 5}, "string": {38, -1}} {
		require.Equal(t, want, numericType(mod[0]<<16|mod[1]&0x7ff+typmodOffset).String())
	}
}

func TestGeometryBecomesISOWKB(t *testing.T) {
	const one, two = "000000000000f03f", "0000000000000040"
	for ewkb, wkb := range map[string]string{
		// SRID=4326;POINT(1 2), and SRID=4326;MULTIPOINT Z (1 2 1)
		"0101000020e6100000" + one + two:                         "0101000000" + one + two,
		"01040000a0e6100000010000000101000080" + one + two + one: "01ec0300000100000001e9030000" + one + two + one,
	} {
		raw, err := hex.DecodeString(wkb)
		require.NoError(t, err)
		require.Equal(t, `"`+base64.StdEncoding.EncodeToString(raw)+`"`, printed(parseGeometry, ewkb))
	}
}

func TestGeometryIsWhatPostGISCallsWKB(t *testing.T) {
	if os.Getenv("DLC_TEST_POSTGIS") == "" {
		t.Skip("set DLC_TEST_POSTGIS=1, and DLC_POSTGRES_BIN to a server that has PostGIS")
	}
	m := newMirror(t, `CREATE EXTENSION postgis; CREATE TABLE places (g geometry); INSERT INTO places VALUES
		('SRID=4326;POINT(1 2)'), ('POINT EMPTY'), ('SRID=3857;LINESTRING M (0 0 1, 1 1 2)'), ('POLYGON Z ((0 0 1, 0 1 1, 1 1 1, 0 0 1))'),
		('SRID=4326;GEOMETRYCOLLECTION ZM (POINT ZM (1 2 3 4), MULTIPOINT ZM (1 2 3 4))'), ('TIN (((0 0 0, 0 0 1, 0 1 0, 0 0 0)))'),
		('CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0)))')`)
	m.start()
	m.catchUp()
	require.ElementsMatch(t, m.Strings(`SELECT format('{"g":"%s"}', translate(encode(ST_AsBinary(g), 'base64'), E'\n', '')) FROM places`), m.rows("places"))
}
