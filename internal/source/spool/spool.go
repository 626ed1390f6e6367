// Package spool buffers records until they can be used: the events of a transaction until its commit, or the rows of a
// query that must not wait for the output.
package spool

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	// maxMemory is how much of a spool is kept in memory.
	maxMemory = 4 << 20
	// recordHeader is the size of a record's kind and length.
	recordHeader = 5
)

// Spool is a list of records, each with a kind of one byte. The latest are in memory, and the earlier ones in a temporary
// file if there are many. The zero value is empty, and Reset frees the file.
type Spool[K ~byte] struct {
	file    *os.File
	onDisk  int64
	records []byte
}

// Size returns a mark that Truncate can go back to.
func (s *Spool[K]) Size() int64 { return s.onDisk + int64(len(s.records)) }

// Add appends a copy of a record.
func (s *Spool[K]) Add(kind K, body []byte) error {
	s.records = binary.LittleEndian.AppendUint32(append(s.records, byte(kind)), uint32(len(body)))
	s.records = append(s.records, body...)
	if len(s.records) < maxMemory {
		return nil
	}
	return s.spill()
}

func (s *Spool[K]) spill() error {
	var err error
	if s.file == nil {
		s.file, err = os.CreateTemp("", "dlc-spool-")
		if err == nil {
			_ = os.Remove(s.file.Name()) // so that not even kill -9 leaves it behind
		}
	}
	if err == nil {
		_, err = s.file.WriteAt(s.records, s.onDisk)
	}
	if err != nil {
		return fmt.Errorf("write a temporary file (TMPDIR chooses where): %w", err)
	}
	s.onDisk, s.records = s.Size(), s.records[:0]
	if cap(s.records) > 2*maxMemory {
		s.records = nil
	}
	return nil
}

// Truncate goes back to an earlier size.
func (s *Spool[K]) Truncate(size int64) {
	s.onDisk = min(s.onDisk, size)
	s.records = s.records[:size-s.onDisk]
}

// Reset empties the spool and frees its file.
func (s *Spool[K]) Reset() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	*s = Spool[K]{records: s.records[:0]}
}

// Each visits the records in order. A body is valid only during its visit.
func (s *Spool[K]) Each(visit func(kind K, body []byte) error) error {
	if s.onDisk > 0 {
		if err := s.eachOnDisk(visit); err != nil {
			return err
		}
	}
	for rest := s.records; len(rest) > 0; {
		end := recordHeader + int(binary.LittleEndian.Uint32(rest[1:]))
		if err := visit(K(rest[0]), rest[recordHeader:end]); err != nil {
			return err
		}
		rest = rest[end:]
	}
	return nil
}

func (s *Spool[K]) eachOnDisk(visit func(kind K, body []byte) error) error {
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
			return fmt.Errorf("read a temporary file back: %w", err)
		}
		if err := visit(K(header[0]), body); err != nil {
			return err
		}
	}
	return nil
}

// Take moves the records to a new spool, and leaves this one empty with its buffer.
func (s *Spool[K]) Take() *Spool[K] {
	taken := &Spool[K]{file: s.file, onDisk: s.onDisk, records: slices.Clone(s.records)}
	*s = Spool[K]{records: s.records[:0]}
	return taken
}
