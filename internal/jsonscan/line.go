package jsonscan

import "bytes"

// IsLine reports whether Rows takes a value for exactly one row, both alone and as a line among others like it.
func IsLine(value []byte) bool { return isWhole(value) && bytes.IndexByte(value, '\n') < 0 }
