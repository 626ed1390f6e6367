package lines

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

var (
	newline = []byte{'\n'}
	utf8BOM = []byte{0xEF, 0xBB, 0xBF}

	errUTF16 = errors.New("the text is UTF-16: convert it to UTF-8, as with iconv -f UTF-16 -t UTF-8")
)

type scanner struct {
	source io.Closer
	name   string
	limits limits
	chunks *bufio.Scanner
	// lines counts the line ends that have been passed.
	lines int
	ended bool
}

func newScanner(r io.ReadCloser, name string, l limits) *scanner {
	s := &scanner{source: r, name: cmp.Or(name, "the input"), limits: l, chunks: bufio.NewScanner(r)}
	// The spare byte lets a last line of the greatest length reach the end of the stream.
	s.chunks.Buffer(make([]byte, l.message), l.line+1)
	s.chunks.Split(s.split)
	return s
}

func (s *scanner) split(data []byte, atEnd bool) (int, []byte, error) {
	if s.lines == 0 && (bytes.HasPrefix(data, []byte{0xFF, 0xFE}) || bytes.HasPrefix(data, []byte{0xFE, 0xFF})) {
		return 0, nil, errUTF16
	}
	n := bytes.LastIndexByte(data[:min(len(data), s.limits.message)], '\n') + 1
	if n == 0 {
		n = bytes.IndexByte(data, '\n') + 1
	}
	// What a failed read leaves behind is part of a line, and must not pass for a whole one.
	if n == 0 && atEnd && s.chunks.Err() == nil {
		n = len(data)
	}
	switch {
	case n == 0:
		return 0, nil, nil
	case n > s.limits.line:
		return 0, nil, bufio.ErrTooLong
	}
	return n, data[:n], nil
}

func (s *scanner) NextBatch(context.Context) (service.MessageBatch, error) {
	if s.ended {
		return nil, io.EOF
	}
	for s.chunks.Scan() {
		chunk := s.chunks.Bytes()
		if s.lines == 0 {
			chunk = bytes.TrimPrefix(chunk, utf8BOM)
		}
		s.lines += bytes.Count(chunk, newline)
		if len(bytes.TrimSpace(chunk)) > 0 {
			return service.MessageBatch{service.NewMessage(bytes.Clone(chunk))}, nil
		}
	}
	s.ended = true
	err := s.chunks.Err()
	if err == nil {
		return nil, io.EOF
	}
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("the line is longer than %d bytes: raise %s", s.limits.line, fieldMaxLineBytes)
	}
	shim.Fail()
	return nil, fmt.Errorf("%s was not read from line %d on: %w", s.name, s.lines+1, err)
}

func (s *scanner) Close(context.Context) error { return s.source.Close() }
