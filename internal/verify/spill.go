package verify

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
)

const (
	// matchRecords is how many records are matched in memory at once.
	matchRecords = 1 << 18
	maxSplit     = 64
	// recordHead is a row's hash, its side, and the length of the key that follows.
	recordHead = 8 + 1 + 4
)

// record stands for one row.
type record struct {
	key    []byte
	hash   uint64
	inLake bool
}

// spillFile is records in a temporary file that has no name, so that it goes with the process.
type spillFile struct {
	file   *os.File
	writer *bufio.Writer
	count  int
}

func newSpillFile() (*spillFile, error) {
	file, err := os.CreateTemp("", "dlc-connect-verify")
	if err != nil {
		return nil, spaceError(err)
	}
	return &spillFile{file: file, writer: bufio.NewWriterSize(file, 32<<10)}, os.Remove(file.Name())
}

func spaceError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; set TMPDIR to a folder with room for the table's keys", err)
}

func (p *spillFile) close() { _ = p.file.Close() } // Nothing in it is wanted any more.

func (p *spillFile) add(r record) error {
	p.count++
	b := append(binary.LittleEndian.AppendUint64(p.writer.AvailableBuffer(), r.hash), 0)
	if r.inLake {
		b[8] = 1
	}
	_, err := p.writer.Write(append(binary.LittleEndian.AppendUint32(b, uint32(len(r.key))), r.key...))
	return spaceError(err)
}

// each visits the records. A key is valid only during its visit.
func (p *spillFile) each(visit func(record) error) error {
	if err := p.writer.Flush(); err != nil {
		return spaceError(err)
	}
	if _, err := p.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	reader := bufio.NewReaderSize(p.file, 32<<10)
	var head [recordHead]byte
	var key []byte
	for range p.count {
		_, headErr := io.ReadFull(reader, head[:])
		key = append(key[:0], make([]byte, binary.LittleEndian.Uint32(head[9:]))...)
		if _, err := io.ReadFull(reader, key); err != nil || headErr != nil {
			return fmt.Errorf("read a temporary file: %w", errors.Join(headErr, err))
		}
		if err := visit(record{key, binary.LittleEndian.Uint64(head[:]), head[8] == 1}); err != nil {
			return err
		}
	}
	return nil
}

// unmatched visits, once each, the keys that have a row on one side which the other lacks. With
// allowExtra, only the source's rows need a match. It holds about limit records in memory.
func (p *spillFile) unmatched(limit int, allowExtra bool, visit func(key string) error) error {
	if p.count <= limit {
		return p.match(allowExtra, visit)
	}
	parts := make([]*spillFile, min(2*p.count/limit, maxSplit))
	for i := range parts {
		part, err := newSpillFile()
		if err != nil {
			return err
		}
		defer part.close()
		parts[i] = part
	}
	seed := maphash.MakeSeed()
	if err := p.each(func(r record) error { return parts[maphash.Bytes(seed, r.key)%uint64(len(parts))].add(r) }); err != nil {
		return err
	}
	for _, part := range parts {
		if part.count == p.count { // They share a key, so no split parts them.
			return part.match(allowExtra, visit)
		}
		if err := part.unmatched(limit, allowExtra, visit); err != nil {
			return err
		}
	}
	return nil
}

func (p *spillFile) match(allowExtra bool, visit func(key string) error) error {
	surplus := map[uint64]int{}
	err := p.each(func(r record) error {
		if r.inLake {
			surplus[r.hash]++
		} else {
			surplus[r.hash]--
		}
		return nil
	})
	if err != nil {
		return err
	}
	visited := map[string]bool{}
	return p.each(func(r record) error {
		if n := surplus[r.hash]; n == 0 || n > 0 && allowExtra || visited[string(r.key)] {
			return nil
		}
		key := string(r.key)
		visited[key] = true
		return visit(key)
	})
}
