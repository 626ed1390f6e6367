package jsonscan

import (
	"bytes"
	"encoding/binary"
)

// A Needle is a text that is looked for in much JSON and seldom found. bytes.Contains stops at each byte that starts
// the text, which for an underscore can be one in twenty. A Needle looks at one word in about its own length.
type Needle struct {
	text []byte
	// words marks the hash of every eight adjacent bytes of the text.
	words [1 << 12]bool
}

// NewNeedle returns a Needle for the text.
func NewNeedle(text []byte) *Needle {
	n := &Needle{text: text}
	for i := 0; i+8 <= len(text); i++ {
		n.words[hashWord(text[i:])] = true
	}
	return n
}

func hashWord(b []byte) uint64 { return binary.LittleEndian.Uint64(b) * 0x9e3779b97f4a7c15 >> 52 }

// In reports whether b contains the text.
func (n *Needle) In(b []byte) bool {
	// Wherever the text stands, it wholly covers one of the words at this distance from each other.
	step := len(n.text) - 7
	if step < 8 {
		return bytes.Contains(b, n.text)
	}
	for i := 0; i+8 <= len(b); i += step {
		if n.words[hashWord(b[i:])] && bytes.Contains(b[max(i-step, 0):min(i+len(n.text), len(b))], n.text) {
			return true
		}
	}
	return false
}
