package format

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strconv"

	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// placeholder finds the marker that a source sends in place of a value that did not change.
// The zero value matches nothing.
type placeholder struct {
	// needles are short texts of which a row that holds the marker has at least one.
	needles []*jsonscan.Needle
	// spellings holds the marker as each type of column carries it, in compact JSON.
	spellings map[string]bool
	longest   int
}

// textPlaceholder returns a marker that is always a string.
func textPlaceholder(marker string) *placeholder {
	p := &placeholder{spellings: map[string]bool{}}
	p.addText(marker)
	return p
}

// debeziumPlaceholder returns a marker that follows its column's type.
func debeziumPlaceholder(marker string) *placeholder {
	p := textPlaceholder(marker)
	p.addText(base64.StdEncoding.EncodeToString([]byte(marker)))
	p.addText(hex.EncodeToString([]byte(marker)))

	// Java's UUID.nameUUIDFromBytes.
	id := uuid.UUID(md5.Sum([]byte(marker)))
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	p.addText(id.String())

	numbers := []byte{'['}
	for _, b := range []byte(marker) {
		numbers = strconv.AppendInt(separate(numbers), int64(int8(b)), 10)
	}
	start := numbers[1:min(len(numbers), 8)]
	p.needles = append(p.needles, jsonscan.NewNeedle(start), jsonscan.NewNeedle(bytes.ReplaceAll(start, []byte(","), []byte(", "))))
	p.add(string(numbers) + "]")

	quoted := string(jsonscan.Quote(nil, marker))
	hstore := "{" + quoted + ":" + quoted + "}"
	p.add(hstore)
	p.add(string(jsonscan.Quote(nil, hstore)))
	return p
}

func (p *placeholder) addText(text string) {
	quoted := jsonscan.Quote(nil, text)
	p.needles = append(p.needles, jsonscan.NewNeedle(quoted[1:len(quoted)-1]))
	p.add(string(quoted))
	p.add("[" + string(quoted) + "]")
}

func (p *placeholder) add(spelling string) {
	p.spellings[spelling] = true
	p.longest = max(p.longest, len(spelling))
}

// within reports whether b may hold the marker.
func (p *placeholder) within(b []byte) bool {
	for _, needle := range p.needles {
		if needle.In(b) {
			return true
		}
	}
	return false
}

// is reports whether a value is the marker, which a producer or a processor may have spread with spaces.
func (p *placeholder) is(value []byte) bool {
	if len(value) > 2*p.longest {
		return false
	}
	if isArray(value) || isObject(value) {
		var compact bytes.Buffer
		return json.Compact(&compact, value) == nil && p.spellings[compact.String()]
	}
	return p.spellings[string(value)]
}

// replace returns the row with change.Unchanged for each marker, and whether there was one.
func (p *placeholder) replace(row []byte) (_ []byte, found bool) {
	if !p.within(row) {
		return row, false
	}
	replaced, err := mapMembers(make([]byte, 0, len(row)), row, func(_, value []byte) ([]byte, error) {
		if !p.is(value) {
			return value, nil
		}
		found = true
		return []byte(change.Unchanged), nil
	})
	if err != nil || !found {
		return row, false
	}
	return replaced, true
}
