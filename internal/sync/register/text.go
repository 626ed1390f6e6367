package register

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// Pack spells a value in gzip and base64.
func Pack(value []byte) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(value) // A bytes.Buffer does not fail.
	_ = w.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

// Unpack undoes Pack.
func Unpack(packed string) ([]byte, error) {
	r, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Slug turns a pipeline's id into a name that every catalog and cache accepts. Different ids get different names.
func Slug(pipeline string) string {
	sum := sha256.Sum256([]byte(pipeline))
	return fmt.Sprintf("%s_%x", Readable(pipeline), sum[:6])
}

// Readable is the start of a Slug. That of an id's prefix is a prefix of it.
func Readable(pipeline string) string {
	return fmt.Sprintf("%.48s", notInName.ReplaceAllString(strings.ToLower(pipeline), "_"))
}
