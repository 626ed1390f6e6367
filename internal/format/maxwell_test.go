package format

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func maxwellMessage(members string) string {
	return `{"database":"shop","table":"orders","ts":1709211900,` + members + `}`
}

var maxwellExamples = []example{
	{maxwellMessage(`"type":"bootstrap-start","data":{}`), nil, ""},
	{maxwellMessage(`"type":"bootstrap-insert","data":{"id":1}`), nil, `read shop.orders {"id":1}`},
	{maxwellMessage(`"type":"bootstrap-complete","data":{}`), nil, ""},
	{maxwellMessage(`"type":"update","data":{"id":2,"n":1},"old":{"id":1}`), nil, `update shop.orders {"id":2,"n":1} was {"id":1,"n":1}`},
	{maxwellMessage(`"type":"update","data":{"id":2}`), nil, `update shop.orders {"id":2}`},
	{maxwellMessage(`"type":"delete","data":{"id":1}`), nil, `delete shop.orders {"id":1}`},
	{maxwellMessage(`"type":"table-alter","old":{"columns":[]},"def":{"columns":[]},"sql":"ALTER TABLE orders ADD n int"`), nil, ""},
	{maxwellMessage(`"type":"merge","data":{"id":1}`), nil, "bad shop.orders: the record's `type` is \"merge\""},
}

func TestMaxwellMessages(t *testing.T) {
	checkExamples(t, Options{Format: formatMaxwell}, maxwellExamples)
}

func TestMaxwellKey(t *testing.T) {
	opts := Options{Format: formatMaxwell}
	stated := maxwellMessage(`"type":"insert","data":{"a":1},"primary_key_columns":["a","b"]`)
	assert.Equal(t, []string{"a", "b"}, decodeWith(t, opts, stated, nil)[0].Shape.Key)
	key := meta{"kafka_key": `{"database":"shop","table":"orders","pk.id":1}`}
	assert.Equal(t, []string{"id"}, decodeWith(t, opts, inserts[formatMaxwell], key)[0].Shape.Key)
	assert.Nil(t, decodeWith(t, opts, inserts[formatMaxwell], meta{"kafka_key": `{"_uuid":"x"}`})[0].Shape.Key)
}
