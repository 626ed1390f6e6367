package bucket

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// tailSize is how much of a file's end is fetched on opening. A Parquet reader starts there, and most files
// of a stream are smaller, so they cost one request instead of one for each column.
const tailSize = 1 << 20

type file struct {
	object
	ctx       context.Context // io.ReaderAt takes none.
	tailStart int64
	tail      *bytes.Reader
}

func open(ctx context.Context, o object, size int64) (lake.File, error) {
	tail := make([]byte, min(max(size, 0), tailSize))
	f := &file{object: o, ctx: ctx, tailStart: size - int64(len(tail)), tail: bytes.NewReader(tail)}
	if err := f.fetch(tail, f.tailStart); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	head := int(min(max(f.tailStart-offset, 0), int64(len(p))))
	if err := f.fetch(p[:head], offset); err != nil {
		return 0, err
	}
	if head == len(p) {
		return head, nil
	}
	n, err := f.tail.ReadAt(p[head:], offset+int64(head)-f.tailStart)
	return head + n, err
}

func (f *file) fetch(p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	byteRange := fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(p))-1)
	return f.do(f.ctx, "read", func(ctx context.Context) error {
		out, err := f.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &f.bucket, Key: &f.key, Range: &byteRange})
		if err != nil {
			return err
		}
		defer out.Body.Close()
		if length := aws.ToInt64(out.ContentLength); out.ContentLength != nil && length != int64(len(p)) {
			return fault.Refuse("got %d bytes for %s: the file does not have the size that the table records", length, byteRange)
		}
		_, err = io.ReadFull(out.Body, p)
		return err
	})
}

func (f *file) Close() error { return nil }
