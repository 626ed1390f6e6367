package format

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func goldenGateMessage(members string) string {
	return `{"table":"PDB.SHOP.ORDERS","op_ts":"2024-02-29 13:05:00.000000","pos":"00000000020030005230","primary_keys":["ID"],` + members + `}`
}

var goldenGateExamples = []example{
	{goldenGateMessage(`"op_type":"I","before":null,"after":{"ID":1}`), nil, `insert SHOP.ORDERS {"ID":1}`},
	{goldenGateMessage(`"op_type":"U","before":{},"after":{"ID":1,"N":null}`), nil, `update SHOP.ORDERS {"ID":1,"N":null} was {"ID":1,"N":null}`},
	{goldenGateMessage(`"op_type":"U","before":{"ID":1,"N":1},"after":{"N":2}`), nil, `update SHOP.ORDERS {"N":2,"ID":1} was {"ID":1,"N":1}`},
	{goldenGateMessage(`"op_type":"U","before":{"ID":1},"after":{"ID":2}`), nil, `update SHOP.ORDERS {"ID":2} was {"ID":1}`},
	{goldenGateMessage(`"op_type":"U","after":{"ID":1,"DOC":"<lob>"}`), nil, `update SHOP.ORDERS {"ID":1,"DOC":UNCHANGED}`},
	{goldenGateMessage(`"op_type":"D","before":{"ID":1}`), nil, `delete SHOP.ORDERS {"ID":1}`},
	{goldenGateMessage(`"op_type":"T"`), nil, `truncate SHOP.ORDERS`},
	{goldenGateMessage(`"op_type":"D"`), nil, "bad SHOP.ORDERS: the delete has no `before`"},
	{goldenGateMessage(`"op_type":"X"`), nil, "bad SHOP.ORDERS: the record's `op_type` is \"X\""},
}

func TestGoldenGateMessages(t *testing.T) {
	opts := Options{Format: formatOGG, UnavailableValue: "<lob>"}
	checkExamples(t, opts, goldenGateExamples)
	shape := decodeWith(t, opts, goldenGateExamples[0].body, nil)[0].Shape
	assert.Equal(t, []string{"ID"}, shape.Key)
	assert.True(t, shape.Partial)
}
