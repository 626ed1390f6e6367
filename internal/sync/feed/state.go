package feed

import (
	"encoding/json"
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/tablestate"
)

const stateVersion = 2

// state is a saved checkpoint.
type state struct {
	Version int `json:"version"`
	// Address is Identity.Address of the process that saved the state. Releases that did not record it made the
	// default pipeline id of it.
	Address string `json:"address,omitempty"`
	// Root is the generation of tables that are not listed.
	Root string `json:"root"`
	// Tables has the position of each table's live stream. A dropped table stays, so that one made again
	// under its name does not reuse its numbers.
	Tables positions `json:"tables"`
	// Loads has that of each load whose stream has yet to become the live one.
	Loads  positions       `json:"loads,omitempty"`
	Reader json.RawMessage `json:"reader"`
}

// positions maps database, then table, to a position.
type positions map[string]map[string]position

func (p positions) put(name change.Table, at position) {
	if p[name.Database] == nil {
		p[name.Database] = map[string]position{}
	}
	p[name.Database][name.Name] = at
}

// position is where a stream's numbering stands.
type position struct {
	// Generation is empty for the stream of a load when there is none.
	Generation string `json:"generation"`
	Next       uint64 `json:"next"`
	// Rekeyed says that processors have given a row of this generation another key than its source did.
	Rekeyed bool `json:"rekeyed,omitempty"`

	// These are for the stream of a load.

	// Loading says that the load has not ended, so the numbers from Next on would differ in a replay.
	Loading bool `json:"loading,omitempty"`
	// Replacement names where the rows go, unless that is the target itself.
	Replacement string `json:"replacement,omitempty"`
	// Loaded counts the rows of all the load's attempts.
	Loaded int64 `json:"loaded,omitempty"`

	// These are for the live stream.

	// Owed is the reason for a reload that has yet to begin.
	Owed tablestate.Reason `json:"owed,omitempty"`
	// Frozen says that the stream's changes are not sent, until a load's stream takes its place. With Unnumbered they
	// are not counted either, since a replay might bring others.
	Frozen     bool `json:"frozen,omitempty"`
	Unnumbered bool `json:"unnumbered,omitempty"`
	// Request is the ID of the last request for a reload that was taken.
	Request uint64 `json:"request,omitempty"`
	// Target is the ID of the table that holds the changes so far.
	Target string `json:"target,omitempty"`
	// History says that an append table has been sent rows which the source no longer holds.
	History bool `json:"history,omitempty"`
	// Synced says that the latest load was not the first, nor another attempt at that.
	Synced bool `json:"synced,omitempty"`
	// Copies is Target for each further output that has the table, as a URL's query.
	Copies string `json:"copies,omitempty"`
}

func parseState(saved []byte) (state, error) {
	var s state
	if saved == nil {
		return s, nil
	}
	err := json.Unmarshal(saved, &s)
	if s.Version > stateVersion {
		return s, fmt.Errorf("the saved progress has version %d, and this program reads up to %d: run a newer release", s.Version, stateVersion)
	}
	if err != nil {
		return s, fmt.Errorf("read the saved progress: %w", err)
	}
	if s.Version == 1 {
		s.splitLoads()
	}
	return s, nil
}

// splitLoads migrates from version 1, in which a table had one stream and every load was made in place.
func (s *state) splitLoads() {
	s.Loads = positions{}
	for database, tables := range s.Tables {
		for name, at := range tables {
			if at.Loading {
				s.Loads.put(change.Table{Database: database, Name: name}, position{Generation: at.Generation, Loading: true})
				at.Generation += ".live"
				at.Loading, at.Frozen, at.Unnumbered = false, true, true
				tables[name] = at
			}
		}
	}
}

// ReaderState returns the reader's part of what a feed saved, or nil if nothing was.
func ReaderState(saved []byte) ([]byte, error) {
	s, err := parseState(saved)
	return s.Reader, err
}
