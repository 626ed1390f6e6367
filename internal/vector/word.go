package vector

import (
	"encoding/binary"
	"math/bits"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// A word is eight bytes as a little-endian number, so that one instruction works on all of them.

// wordAt returns the word at b[i]. It must lie within b's capacity, but may reach past its length.
func wordAt(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[i : i+8 : i+8]) }

// paddedWord returns the word at b[i], with zeros for the bytes past the end of b.
func paddedWord(b []byte, i int) (word uint64) {
	if i+8 <= len(b) {
		return wordAt(b, i)
	}
	for j := len(b) - 1; j >= i; j-- {
		word = word<<8 | uint64(b[j])
	}
	return word
}

// lowBytes is a mask for the first n bytes of a word, or for all eight if n is greater.
func lowBytes(n int) uint64 { return 1<<uint(8*n) - 1 }

// countDigits counts the digits at the start of a word.
func countDigits(word uint64) int {
	word ^= jsonscan.Ones * '0'
	return bits.TrailingZeros64((word+jsonscan.Ones*(0x80-10)|word)&jsonscan.Highs) >> 3
}

// digitsValue reads the first count bytes of a word, from one to eight, as a number. It joins the digits into pairs,
// fours and then eight, with no branch that depends on their count.
func digitsValue(word uint64, count int) int64 {
	word = word << (-8 * count & 63) & (jsonscan.Ones * 0x0f)
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return int64(word * (10000<<32 + 1) >> 32)
}
