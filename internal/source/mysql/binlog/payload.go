package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

// unpacker reads the events within MySQL's compressed transactions, one at a time.
type unpacker struct {
	zstd *zstd.Decoder
	body []byte
}

func (u *unpacker) each(payload []byte, visit func(*event) error) error {
	in, err := u.open(payload)
	if err != nil {
		return fmt.Errorf("decompress transaction: %w", err)
	}
	var header [replication.EventHeaderSize]byte
	var e event
	for {
		_, err := io.ReadFull(in, header[:])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = e.Decode(header[:])
		}
		if err == nil {
			size := int(e.EventSize) - len(header)
			u.body = slices.Grow(u.body[:0], size)[:size]
			_, err = io.ReadFull(in, u.body)
		}
		if err != nil {
			return fmt.Errorf("decompress transaction: %w", err)
		}
		e.body = u.body
		if err := visit(&e); err != nil {
			return err
		}
	}
}

func (u *unpacker) open(payload []byte) (io.Reader, error) {
	compression := uint64(replication.ZSTD)
	for payload[0] != replication.OTW_PAYLOAD_HEADER_END_MARK {
		value, _, n, err := mysql.LengthEncodedString(payload[1:])
		if err != nil {
			return nil, err
		}
		if payload[0] == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compression, _, _ = mysql.LengthEncodedInt(value)
		}
		payload = payload[1+n:]
	}
	in := bytes.NewReader(payload[1:])
	switch {
	case compression == replication.NONE:
		return in, nil
	case compression != replication.ZSTD:
		return nil, fmt.Errorf("compression type %d is not known", compression)
	case u.zstd != nil:
		return u.zstd, u.zstd.Reset(in)
	}
	var err error
	u.zstd, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1)) // With one, it starts no goroutine.
	return u.zstd, err
}
