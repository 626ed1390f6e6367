// Package bucket keeps tables' files in S3 and COS, over the S3 protocol. Start at Store. Every request goes
// through object.do, which retries it and gives a denial its remedy.
package bucket

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/disk"
)

// Store is a lake.Store for s3://, cosn:// and lakefs:// URIs. It hands local ones to package disk.
type Store struct {
	s3, cos *service
	local   disk.Store

	cosOptions Options
	// byBucket holds the service of each COS bucket that Vend was asked about.
	byBucket sync.Map
}

// New makes no request, and is cheap enough to call for each table.
func New(o Options) *Store {
	s := &Store{s3: newService(o, o.S3Keys)}
	if o.Endpoint != "" || o.Region != "" {
		o.Endpoint = cmp.Or(o.Endpoint, "https://cos."+o.Region+".myqcloud.com")
		s.cos, s.cosOptions = newService(o, o.COSKeys), o
	}
	return s
}

// Put implements lake.Store.
func (s *Store) Put(ctx context.Context, uri string, data []byte) error {
	if disk.Holds(uri) {
		return s.local.Put(ctx, uri, data)
	}
	o, err := s.locate(uri)
	if err != nil {
		return err
	}
	if len(data) <= partSize {
		return o.put(ctx, data)
	}
	w := newUpload(ctx, o)
	defer w.Abort()
	for part := range slices.Chunk(data, partSize) {
		if err := w.send(part); err != nil {
			return err
		}
	}
	return w.Close()
}

func (o object) put(ctx context.Context, data []byte) error {
	return o.do(ctx, "write", func(ctx context.Context) error {
		_, err := o.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &o.bucket, Key: &o.key, Body: bytes.NewReader(data)}, withMD5)
		return err
	})
}

// Create implements lake.Store.
func (s *Store) Create(ctx context.Context, uri string) (lake.Upload, error) {
	if disk.Holds(uri) {
		return s.local.Create(ctx, uri)
	}
	o, err := s.locate(uri)
	if err != nil {
		return nil, err
	}
	return newUpload(ctx, o), nil
}

// Get implements lake.Store.
func (s *Store) Get(ctx context.Context, uri string) ([]byte, error) {
	if disk.Holds(uri) {
		return s.local.Get(ctx, uri)
	}
	o, err := s.locate(uri)
	if err != nil {
		return nil, err
	}
	return o.get(ctx)
}

func (o object) get(ctx context.Context) (data []byte, err error) {
	err = o.do(ctx, "read", func(ctx context.Context) error {
		out, err := o.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &o.bucket, Key: &o.key})
		if err != nil {
			return err
		}
		defer out.Body.Close()
		data, err = io.ReadAll(out.Body)
		return err
	})
	return data, err
}

// Open implements lake.Store.
func (s *Store) Open(ctx context.Context, uri string, size int64) (lake.File, error) {
	if disk.Holds(uri) {
		return s.local.Open(ctx, uri, size)
	}
	o, err := s.locate(uri)
	if err != nil {
		return nil, err
	}
	return open(ctx, o, size)
}

const maxKeysPerDelete = 1000

// Remove implements lake.Store.
func (s *Store) Remove(ctx context.Context, uris ...string) error {
	byBucket := map[object][]object{}
	for _, uri := range uris {
		if disk.Holds(uri) {
			if err := s.local.Remove(ctx, uri); err != nil {
				return err
			}
			continue
		}
		o, err := s.locate(uri)
		if err != nil {
			return err
		}
		bucket := object{service: o.service, bucket: o.bucket}
		byBucket[bucket] = append(byBucket[bucket], o)
	}
	for _, objects := range byBucket {
		for chunk := range slices.Chunk(objects, maxKeysPerDelete) {
			if err := remove(ctx, chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

func remove(ctx context.Context, objects []object) error {
	first := objects[0]
	list := &types.Delete{Quiet: aws.Bool(true)}
	for _, o := range objects {
		list.Objects = append(list.Objects, types.ObjectIdentifier{Key: &o.key})
	}
	return first.do(ctx, "delete", func(ctx context.Context) error {
		out, err := first.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &first.bucket, Delete: list}, withMD5)
		if err != nil {
			return err
		}
		for _, e := range out.Errors {
			if code := aws.ToString(e.Code); code != "NoSuchKey" {
				return fmt.Errorf("%s: %w", aws.ToString(e.Key), &smithy.GenericAPIError{Code: code, Message: aws.ToString(e.Message)})
			}
		}
		return nil
	})
}

// List implements lake.Store. It uses the first version of the request, which is the one that COS documents.
func (s *Store) List(ctx context.Context, dir string, visit func(lake.Object) error) error {
	if disk.Holds(dir) {
		return s.local.List(ctx, dir, visit)
	}
	o, err := s.locate(lake.Join(dir))
	if err != nil {
		return err
	}
	return o.list(ctx, o.key, visit)
}

// list visits the files below a prefix of the directory o.
func (o object) list(ctx context.Context, prefix string, visit func(lake.Object) error) error {
	for marker := (*string)(nil); ; {
		var page *s3.ListObjectsOutput
		err := o.do(ctx, "list", func(ctx context.Context) (err error) {
			page, err = o.client.ListObjects(ctx, &s3.ListObjectsInput{Bucket: &o.bucket, Prefix: &prefix, Marker: marker})
			return err
		})
		if err != nil {
			return err
		}
		var last string
		for _, item := range page.Contents {
			last = aws.ToString(item.Key)
			if strings.HasSuffix(last, "/") { // Hadoop's marker of a directory.
				continue
			}
			uri := o.uri + strings.TrimPrefix(last, o.key)
			if err := visit(lake.Object{URI: uri, Size: aws.ToInt64(item.Size), Modified: aws.ToTime(item.LastModified)}); err != nil {
				return err
			}
		}
		// A COS bucket with metadata acceleration lists one directory at a time, although no delimiter was given.
		for _, common := range page.CommonPrefixes {
			below := aws.ToString(common.Prefix)
			last = max(last, below)
			if below == prefix || !strings.HasPrefix(below, prefix) {
				continue
			}
			if err := o.list(ctx, below, visit); err != nil {
				return err
			}
		}
		if !aws.ToBool(page.IsTruncated) {
			return nil
		}
		next := cmp.Or(aws.ToString(page.NextMarker), last)
		if next == "" || next == aws.ToString(marker) {
			return fmt.Errorf("list %s: the server cut the listing short, and gave no way to go on", o.uri)
		}
		marker = &next
	}
}
