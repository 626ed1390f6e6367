// Package link joins this project's inputs to their pipeline's dlc_iceberg output, in process. A database input keeps
// its position in the output's catalog, and has the output apply its schema changes.
//
// Each output makes an Offer as it is constructed, and fills it once it has connected. An Input waits for the offers of
// its own stream.
package link

import (
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// Output is a connected dlc_iceberg output.
type Output = mirror.Mirror

// Offer is an output's place among those that inputs can find.
type Offer struct {
	registry      *registry
	stream, label string
	audit         feed.Audit
	output        *Output
}

// registry lists the outputs of one Benthos process.
type registry struct {
	mu     sync.Mutex
	offers []*Offer
}

type registryKey struct{}

func registryOf(res *service.Resources) *registry {
	b, _ := res.GetOrSetGeneric(registryKey{}, &registry{})
	return b.(*registry)
}

// NewOffer is called as an output is constructed.
func NewOffer(res *service.Resources, audit feed.Audit) *Offer {
	o := &Offer{registry: registryOf(res), stream: shim.Stream(res), label: res.Label(), audit: audit}
	o.registry.mu.Lock()
	defer o.registry.mu.Unlock()
	o.registry.offers = append(o.registry.offers, o)
	return o
}

// Connect hands the output to inputs.
func (o *Offer) Connect(output *Output) {
	o.registry.mu.Lock()
	defer o.registry.mu.Unlock()
	o.output = output
}

// Withdraw is called as the output closes.
func (o *Offer) Withdraw() {
	o.registry.mu.Lock()
	defer o.registry.mu.Unlock()
	o.registry.offers = slices.DeleteFunc(o.registry.offers, func(other *Offer) bool { return other == o })
}

// visible returns the offers that an input of the stream may use. An output resource belongs to no stream.
func (b *registry) visible(stream string) (offers []Offer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, o := range b.offers {
		if o.stream == stream || o.stream == "" {
			offers = append(offers, *o)
		}
	}
	return offers
}
