package benthos_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// The output joins messages of one row, and the period is longer than any test may take.
func TestAFiniteInputsSingleRowsKeepTheirOrderAndMetadata(t *testing.T) {
	t.Parallel()
	p := rig.Run(t, fmt.Sprintf(`
input:
  generate:
    count: 200
    interval: ""
    batch_size: 200
    mapping: |
      let n = counter()
      meta lsn = $n
      root = if $n %% 50 == 7 { {"id": "bad %%d".format($n)} } else { {"id": $n %% 3, "n": $n} }.format_json(no_indent: true)
output:
  dlc_iceberg:
    catalog: {warehouse: %q}
    namespace: shop
    table: orders
    columns: [{name: id, type: INT}]
    write_mode: upsert
    identifier_fields: [id]
    on_bad_row: dead_letter
    batching: {period: 20m}`, t.TempDir()))
	rig.RequireRows(t, rig.Rows(t, `{"id":0,"n":198}
{"id":1,"n":199}
{"id":2,"n":200}`), rig.Scan(t, p.Config, "shop.orders"))
	letters := rig.Scan(t, p.Config, "dlc_connect.dead_letters")
	require.Len(t, letters, 4)
	for _, letter := range letters {
		n := strings.Trim(fmt.Sprint(letter["metadata"]), "map[lsn:]")
		require.Contains(t, letter["error"], `"bad `+n+`"`)
	}
}
