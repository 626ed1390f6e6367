package keyorder

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// A file is gzip of entries in the order of their keys. An entry is a key and a value, each after its length as a varint.

// maxLength is that of the longest message, and so of the longest key.
const maxLength = 256 << 20

// cursor yields entries in the order of their keys. It returns io.EOF after the last.
type cursor func() (key, value string, err error)

func sorted(entries map[string]string) cursor {
	keys := slices.Sorted(maps.Keys(entries))
	return func() (key, value string, err error) {
		if len(keys) == 0 {
			return "", "", io.EOF
		}
		key, keys = keys[0], keys[1:]
		return key, entries[key], nil
	}
}

// merged yields each key once, with its value in the last cursor that has it.
func merged(cursors []cursor) cursor {
	type head struct {
		next       cursor
		key, value string
	}
	heads := make([]head, len(cursors))
	for i, c := range cursors {
		heads[i].next = c
	}
	// No key is empty, so each head is first moved on from the key "".
	var last string
	return func() (key, value string, err error) {
		for i := range heads {
			h := &heads[i]
			if h.next != nil && h.key == last {
				h.key, h.value, err = h.next()
				if errors.Is(err, io.EOF) {
					h.next = nil
				} else if err != nil {
					return "", "", err
				}
			}
			if h.next != nil && (key == "" || h.key <= key) {
				key, value = h.key, h.value
			}
		}
		if key == "" {
			return "", "", io.EOF
		}
		last = key
		return key, value, nil
	}
}

// without passes over the entries that meet a test, which may be nil.
func (c cursor) without(test func(key, value string) bool) cursor {
	if test == nil {
		return c
	}
	return func() (key, value string, err error) {
		for {
			key, value, err = c()
			if err != nil || !test(key, value) {
				return key, value, err
			}
		}
	}
}

// each calls visit with the rest of a cursor's entries.
func (c cursor) each(visit func(key, value string) error) error {
	for {
		key, value, err := c()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(key, value)
		}
		if err != nil {
			return err
		}
	}
}

// errCorrupt marks a file whose bytes are wrong, as against one that could not be fetched.
var errCorrupt = errors.New("the file is damaged")

// fetcher keeps the error of a read from storage, which decompression would pass off as its own.
type fetcher struct {
	io.Reader
	err error
}

func (f *fetcher) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		f.err = err
	}
	return n, err
}

func open(ctx context.Context, store lake.Store, f file) (cursor, io.Closer, error) {
	const fetchBytes = 1 << 20
	stored, err := store.Open(ctx, f.Path, f.Size)
	if err != nil {
		return nil, nil, fmt.Errorf("read %s: %w", f.Path, err)
	}
	source := &fetcher{Reader: io.NewSectionReader(stored, 0, f.Size)}
	explain := func(err error) error {
		if source.err != nil {
			return fmt.Errorf("read %s: %w", f.Path, source.err)
		}
		return fmt.Errorf("read %s: %w: %s", f.Path, errCorrupt, err.Error())
	}
	unzipped, err := gzip.NewReader(bufio.NewReaderSize(source, int(min(f.Size, fetchBytes))))
	if err != nil {
		return nil, nil, errors.Join(explain(err), stored.Close())
	}
	r, left := bufio.NewReader(unzipped), f.Entries
	return func() (key, value string, err error) {
		// Reading past the last entry is what checks the checksum.
		key, err = readString(r)
		if left == 0 && errors.Is(err, io.EOF) {
			return "", "", io.EOF
		}
		if err == nil {
			value, err = readString(r)
		}
		if err != nil {
			return "", "", explain(err)
		}
		left--
		return key, value, nil
	}, stored, nil
}

func readString(r *bufio.Reader) (string, error) {
	n, err := binary.ReadUvarint(r)
	if err != nil {
		return "", err
	}
	if n == 0 || n > maxLength {
		return "", fmt.Errorf("an entry has the length %d", n)
	}
	text := make([]byte, n)
	_, err = io.ReadFull(r, text)
	return string(text), err
}

// counter counts the bytes written.
type counter struct {
	io.Writer
	n int64
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.n += int64(n)
	return n, err
}

func write(ctx context.Context, store lake.Store, path string, entries cursor) (file, error) {
	f := file{Path: path}
	upload, err := store.Create(ctx, path)
	if err != nil {
		return f, err
	}
	defer upload.Abort()
	out := &counter{Writer: upload}
	buffered := bufio.NewWriterSize(out, 64<<10)
	zipped, err := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
	if err != nil {
		return f, err
	}
	var entry []byte
	err = entries.each(func(key, value string) error {
		entry = append(binary.AppendUvarint(entry[:0], uint64(len(key))), key...)
		entry = append(binary.AppendUvarint(entry, uint64(len(value))), value...)
		f.Entries++
		_, err := zipped.Write(entry)
		return err
	})
	if err := errors.Join(err, zipped.Close(), buffered.Flush()); err != nil {
		return f, err
	}
	f.Size = out.n
	return f, upload.Close()
}
