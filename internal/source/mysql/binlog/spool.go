package binlog

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"
)

const (
	// spoolMemory is how much of one transaction is kept in memory.
	spoolMemory = 4 << 20
	// recordHeader is the size of an event's type and length in a spool.
	recordHeader = 5
)

// spool holds one transaction's events until its outcome is known: the earlier ones in a temporary file,
// if there are many, and the latest in memory.
type spool struct {
	file    *os.File
	onDisk  int64
	records []byte
}

func (s *spool) size() int64 { return s.onDisk + int64(len(s.records)) }

func (s *spool) add(code replication.EventType, body []byte) error {
	s.records = binary.LittleEndian.AppendUint32(append(s.records, byte(code)), uint32(len(body)))
	s.records = append(s.records, body...)
	if len(s.records) < spoolMemory {
		return nil
	}
	return s.spill()
}

func (s *spool) spill() error {
	var err error
	if s.file == nil {
		s.file, err = os.CreateTemp("", "dlc-binlog-")
		if err == nil {
			_ = os.Remove(s.file.Name()) // so that not even kill -9 leaves it behind
		}
	}
	if err == nil {
		_, err = s.file.WriteAt(s.records, s.onDisk)
	}
	if err != nil {
		return fmt.Errorf("hold a large transaction on disk (TMPDIR chooses where): %w", err)
	}
	s.onDisk, s.records = s.size(), s.records[:0]
	if cap(s.records) > 2*spoolMemory {
		s.records = nil
	}
	return nil
}

// truncate goes back to an earlier size.
func (s *spool) truncate(size int64) {
	s.onDisk = min(s.onDisk, size)
	s.records = s.records[:size-s.onDisk]
}

// reset empties the spool and frees its file.
func (s *spool) reset() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	*s = spool{records: s.records[:0]}
}

func (s *spool) each(visit func(code replication.EventType, body []byte) error) error {
	if s.onDisk > 0 {
		if err := s.eachOnDisk(visit); err != nil {
			return err
		}
	}
	for rest := s.records; len(rest) > 0; {
		end := recordHeader + int(binary.LittleEndian.Uint32(rest[1:]))
		if err := visit(replication.EventType(rest[0]), rest[recordHeader:end]); err != nil {
			return err
		}
		rest = rest[end:]
	}
	return nil
}

func (s *spool) eachOnDisk(visit func(code replication.EventType, body []byte) error) error {
	in := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.onDisk), 256<<10)
	var header [recordHeader]byte
	var body []byte
	for read := int64(0); read < s.onDisk; read += int64(recordHeader + len(body)) {
		_, err := io.ReadFull(in, header[:])
		if err == nil {
			size := int(binary.LittleEndian.Uint32(header[1:]))
			body = slices.Grow(body[:0], size)[:size]
			_, err = io.ReadFull(in, body)
		}
		if err != nil {
			return fmt.Errorf("read a large transaction back from disk: %w", err)
		}
		if err := visit(replication.EventType(header[0]), body); err != nil {
			return err
		}
	}
	return nil
}
