// Package link joins this project's inputs to their pipeline's dlc_iceberg output, in process.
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
	board         *board
	stream, label string
	audit         feed.Audit
	output        *Output
}

// board lists the outputs of one Benthos process.
type board struct {
	mu     sync.Mutex
	offers []*Offer
}

type boardKey struct{}

func boardOf(res *service.Resources) *board {
	b, _ := res.GetOrSetGeneric(boardKey{}, &board{})
	return b.(*board)
}

// NewOffer is called as an output is constructed.
func NewOffer(res *service.Resources, audit feed.Audit) *Offer {
	o := &Offer{board: boardOf(res), stream: shim.Stream(res), label: res.Label(), audit: audit}
	o.board.mu.Lock()
	defer o.board.mu.Unlock()
	o.board.offers = append(o.board.offers, o)
	return o
}

// Connect hands the output to inputs.
func (o *Offer) Connect(output *Output) {
	o.board.mu.Lock()
	defer o.board.mu.Unlock()
	o.output = output
}

// Withdraw is called as the output closes.
func (o *Offer) Withdraw() {
	o.board.mu.Lock()
	defer o.board.mu.Unlock()
	o.board.offers = slices.DeleteFunc(o.board.offers, func(other *Offer) bool { return other == o })
}

// visible returns the offers that an input of the stream may use. An output resource belongs to no stream.
func (b *board) visible(stream string) (offers []Offer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, o := range b.offers {
		if o.stream == stream || o.stream == "" {
			offers = append(offers, *o)
		}
	}
	return offers
}
