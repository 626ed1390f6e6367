package shim

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// Benthos has no place in a message for a plugin's own data. So a row's origin, on which deduplication rests, travels as a
// pointer in the metadata. No text can pass for it, and all copies of the message share it.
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

// verifyOrigin fails if the copies that Benthos makes of a message do not share its origin.
func verifyOrigin() error {
	origin := &change.Origin{}
	msg := WithOrigin(service.NewMessage(nil), origin).Copy().DeepCopy()
	if value, _ := msg.MetaGetMut(change.OriginKey); value != origin {
		return unsupported("the copy of a message loses what says where it stands in its source")
	}
	return nil
}
