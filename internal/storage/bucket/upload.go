package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

// An upload holds at most parallelParts+1 parts in memory.
const (
	partSize      = 8 << 20
	parallelParts = 4
)

var errNoUpload = errors.New("the server has dropped the multipart upload")

// upload sends a file of one part as one request, and a larger one as a multipart upload.
type upload struct {
	object
	ctx    context.Context // io.Writer takes none.
	cancel context.CancelCauseFunc

	buffer  []byte
	size    int64
	id      *string
	parts   []*types.CompletedPart
	sending errgroup.Group
	done    bool
}

func newUpload(ctx context.Context, o object) *upload {
	u := &upload{object: o}
	u.ctx, u.cancel = context.WithCancelCause(ctx)
	u.sending.SetLimit(parallelParts)
	return u
}

func (u *upload) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if len(u.buffer) == partSize {
			if err := u.send(u.buffer); err != nil {
				return len(p) - len(rest), err
			}
			u.buffer = make([]byte, 0, partSize)
		}
		n := min(len(rest), partSize-len(u.buffer))
		u.buffer = append(u.buffer, rest[:n]...)
		rest = rest[n:]
	}
	return len(p), nil
}

// send starts to upload the next part. Any failure ends the upload's context, with itself as the cause.
func (u *upload) send(data []byte) error {
	if u.id == nil {
		err := u.do(u.ctx, "write", func(ctx context.Context) error {
			out, err := u.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &u.bucket, Key: &u.key})
			if err == nil {
				u.id = out.UploadId
			}
			return err
		})
		if err != nil {
			u.cancel(err)
			return err
		}
	}
	part := &types.CompletedPart{PartNumber: aws.Int32(int32(len(u.parts) + 1))}
	u.parts = append(u.parts, part)
	u.size += int64(len(data))
	u.sending.Go(func() error {
		err := u.do(u.ctx, "write", func(ctx context.Context) error {
			out, err := u.client.UploadPart(ctx, &s3.UploadPartInput{
				Bucket: &u.bucket, Key: &u.key, UploadId: u.id, PartNumber: part.PartNumber, Body: bytes.NewReader(data),
			}, withMD5)
			if err == nil {
				part.ETag = out.ETag
			}
			return err
		})
		if err != nil {
			u.cancel(err)
		}
		return err
	})
	return context.Cause(u.ctx)
}

func (u *upload) Close() error {
	if u.done {
		return nil
	}
	defer u.Abort()
	err := u.finish()
	u.done = err == nil
	return err
}

func (u *upload) finish() error {
	if err := context.Cause(u.ctx); err != nil {
		return err
	}
	if u.id == nil {
		return u.put(u.ctx, u.buffer)
	}
	if len(u.buffer) > 0 {
		if err := u.send(u.buffer); err != nil {
			return err
		}
	}
	if err := u.sending.Wait(); err != nil {
		return err
	}
	list := &types.CompletedMultipartUpload{}
	for _, part := range u.parts {
		list.Parts = append(list.Parts, *part)
	}
	return u.do(u.ctx, "write", func(ctx context.Context) error {
		_, err := u.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &u.bucket, Key: &u.key, UploadId: u.id, MultipartUpload: list,
		})
		if errors.Is(u.classify(err), errNoUpload) && u.exists(ctx) {
			return nil // An earlier try completed it, and its reply was lost.
		}
		return err
	})
}

func (u *upload) exists(ctx context.Context) bool {
	out, err := u.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &u.bucket, Key: &u.key})
	return err == nil && aws.ToInt64(out.ContentLength) == u.size
}

func (u *upload) Abort() {
	u.cancel(fmt.Errorf("write %s: the upload has ended", u.uri))
	_ = u.sending.Wait()
	if u.id != nil && !u.done {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), 5*time.Second)
		defer cancel()
		// Parts that stay behind are no part of any table; a lifecycle rule on the bucket removes them.
		_, _ = u.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &u.bucket, Key: &u.key, UploadId: u.id})
	}
	u.id, u.buffer = nil, nil
}
