package format

import (
	"bytes"
	"encoding/hex"
	"errors"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// The values of Options.BinaryEncoding.
const (
	BinaryRaw = "raw"
	BinaryHex = "hex"
)

var (
	errHexOrRaw = errors.New("it may be hex, as Tencent DTS sends bytes, or one character for each byte, as Canal does: " +
		"set `format_options.binary_encoding` to hex or raw")
	errNotHex   = errors.New("it is not hex, which `format_options.binary_encoding` says")
	errNotRaw   = errors.New("it has a character that stands for no byte, as Canal sends one character of ISO-8859-1 for each")
	errGeometry = errors.New("it is not a geometry as MySQL stores one, an SRID and then WKB")
)

// bytesReader returns the bytes that a value's text stands for.
type bytesReader func(text []byte) ([]byte, error)

// readerOf returns the reader for a BinaryEncoding. With none stated it reads raw bytes, and refuses text that could be hex.
func readerOf(encoding string) bytesReader {
	switch encoding {
	case BinaryHex:
		return hexBytes
	case BinaryRaw:
		return latin1Bytes
	}
	return func(text []byte) ([]byte, error) {
		if _, err := hexBytes(text); err == nil && len(text) > 0 {
			return nil, errHexOrRaw
		}
		return latin1Bytes(text)
	}
}

func hexBytes(text []byte) ([]byte, error) {
	for _, prefix := range []string{"0x", "0X", `\x`} {
		text = bytes.TrimPrefix(text, []byte(prefix))
	}
	data, err := hex.AppendDecode(nil, text)
	if err != nil {
		return nil, errNotHex
	}
	return data, nil
}

func latin1Bytes(text []byte) ([]byte, error) {
	data := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r > 0xff {
			return nil, errNotRaw
		}
		data = append(data, byte(r))
	}
	return data, nil
}

// rewrite spells a value's bytes in base64, after passing them through finish.
func (read bytesReader) rewrite(finish func(data []byte) ([]byte, error)) change.Rewrite {
	return func(buf, value []byte) ([]byte, error) {
		text, err := jsonscan.Text(value)
		if err != nil {
			return nil, err
		}
		data, err := read(text)
		if err != nil {
			return nil, err
		}
		data, err = finish(data)
		return appendBase64(buf, data), err
	}
}

// padded adds zeros up to size, as MySQL does to a BINARY(n).
func (read bytesReader) padded(size int) change.Rewrite {
	const largestBinary = 255
	return read.rewrite(func(data []byte) ([]byte, error) {
		return append(data, make([]byte, max(min(size, largestBinary)-len(data), 0))...), nil
	})
}

// geometry drops the SRID. MySQL's WKB is always little-endian, which shows whether there is one.
func (read bytesReader) geometry() change.Rewrite {
	const sridBytes, littleEndian = 4, 1
	return read.rewrite(func(data []byte) ([]byte, error) {
		if len(data) <= sridBytes || data[sridBytes] != littleEndian {
			return nil, errGeometry
		}
		return data[sridBytes:], nil
	})
}
