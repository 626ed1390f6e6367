package shim

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

type originKey struct{}

// WithOrigin returns a new message of one of our inputs with its origin attached. The copy in its context outlives
// `meta = deleted()`.
func WithOrigin(msg *service.Message, origin *change.Origin) *service.Message {
	msg.MetaSetMut(change.OriginKey, origin)
	return msg.WithContext(context.WithValue(context.Background(), originKey{}, origin))
}

// FirstOrigin returns the origin that the message was given, or nil if it had none or its context has been replaced.
func FirstOrigin(msg *service.Message) *change.Origin {
	origin, _ := msg.Context().Value(originKey{}).(*change.Origin)
	return origin
}
