package ledger

import (
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// rowSet is a set of a stream's rows. Most messages give one row, so first rows are kept apart, in a bitmap.
type rowSet struct {
	first roaring64.Bitmap
	// later holds, by number, the other pieces, as spans in rising order that do not touch.
	later map[uint64][]span
}

// span is the pieces from one up to, but without, another.
type span struct{ from, to uint64 }

// search returns the index of the first span that ends at or after a piece.
func search(spans []span, piece uint64) int {
	i, _ := slices.BinarySearchFunc(spans, piece, func(s span, piece uint64) int { return cmp.Compare(s.to, piece) })
	return i
}

func (s *rowSet) has(id part.RowID) bool {
	if id.Piece == 0 {
		return s.first.Contains(id.Number)
	}
	return s.overlaps(id.Number, span{id.Piece, id.Piece + 1})
}

// overlaps reports whether the set has any of some later pieces of a message.
func (s *rowSet) overlaps(number uint64, pieces span) bool {
	spans := s.later[number]
	i := search(spans, pieces.from+1)
	return i < len(spans) && spans[i].from < pieces.to
}

// add adds some pieces of a message.
func (s *rowSet) add(number uint64, pieces span) {
	if pieces.from == 0 {
		s.first.Add(number)
		pieces.from++
	}
	if pieces.from >= pieces.to {
		return
	}
	spans := s.later[number]
	start := search(spans, pieces.from)
	end := start
	for ; end < len(spans) && spans[end].from <= pieces.to; end++ {
		pieces = span{min(pieces.from, spans[end].from), max(pieces.to, spans[end].to)}
	}
	if s.later == nil {
		s.later = map[uint64][]span{}
	}
	s.later[number] = slices.Replace(spans, start, end, pieces)
}

func (s *rowSet) addAll(other *rowSet) {
	s.first.Or(&other.first)
	for number, spans := range other.later {
		for _, pieces := range spans {
			s.add(number, pieces)
		}
	}
}

func (s *rowSet) intersects(other *rowSet) bool {
	for number, spans := range other.later {
		if slices.ContainsFunc(spans, func(pieces span) bool { return s.overlaps(number, pieces) }) {
			return true
		}
	}
	return s.first.Intersects(&other.first)
}

// touches reports whether the set has a row of any of the given messages.
func (s *rowSet) touches(numbers *roaring64.Bitmap) bool {
	for number := range s.later {
		if numbers.Contains(number) {
			return true
		}
	}
	return s.first.Intersects(numbers)
}

func (s *rowSet) dropBelow(watermark uint64) {
	s.first.RemoveRange(0, watermark)
	maps.DeleteFunc(s.later, func(number uint64, _ []span) bool { return number < watermark })
}

func (s *rowSet) isEmpty() bool { return s.first.IsEmpty() && len(s.later) == 0 }

// storedRows is a rowSet as a table property holds it.
type storedRows struct {
	// First is a portable 64-bit Roaring bitmap.
	First []byte `json:"first,omitempty"`
	// Later is deflated varints, three for each span: the step from the last number, the first piece, and the length.
	Later []byte `json:"later,omitempty"`
}

func (s *rowSet) MarshalJSON() ([]byte, error) {
	first, firstErr := marshalBitmap(&s.first)
	later, laterErr := s.marshalLater()
	text, err := json.Marshal(storedRows{First: first, Later: later})
	return text, errors.Join(firstErr, laterErr, err)
}

func (s *rowSet) marshalLater() ([]byte, error) {
	if len(s.later) == 0 {
		return nil, nil
	}
	var varints []byte
	var last uint64
	for _, number := range slices.Sorted(maps.Keys(s.later)) {
		for _, pieces := range s.later[number] {
			varints = binary.AppendUvarint(varints, number-last)
			varints = binary.AppendUvarint(varints, pieces.from)
			varints = binary.AppendUvarint(varints, pieces.to-pieces.from)
			last = number
		}
	}
	var deflated bytes.Buffer
	w, err := flate.NewWriter(&deflated, flate.BestSpeed)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(varints)
	err = errors.Join(err, w.Close())
	return deflated.Bytes(), err
}

func (s *rowSet) UnmarshalJSON(text []byte) error {
	var stored storedRows
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	if err := unmarshalBitmap(&s.first, stored.First); err != nil || len(stored.Later) == 0 {
		return err
	}
	varints, err := io.ReadAll(flate.NewReader(bytes.NewReader(stored.Later)))
	if err != nil {
		return err
	}
	var number uint64
	for r := bytes.NewReader(varints); r.Len() > 0; {
		var step, from, length uint64
		for _, value := range []*uint64{&step, &from, &length} {
			*value, err = binary.ReadUvarint(r)
			if err != nil {
				return err
			}
		}
		number += step
		s.add(number, span{from, from + length})
	}
	return nil
}

// marshalBitmap spells an empty bitmap as nothing.
func marshalBitmap(b *roaring64.Bitmap) ([]byte, error) {
	if b.IsEmpty() {
		return nil, nil
	}
	b.RunOptimize()
	return b.MarshalBinary()
}

func unmarshalBitmap(b *roaring64.Bitmap, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	return b.UnmarshalBinary(data)
}

// addPart adds all the rows of a part.
func (s *rowSet) addPart(p *part.Part) {
	if p.PerRow {
		s.first.AddRange(p.Numbers())
		return
	}
	s.add(p.Origin.Seq, span{p.Piece, p.Piece + uint64(len(p.Changes))})
}
