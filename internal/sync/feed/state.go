package feed

import (
	"encoding/json"
	"fmt"
)

const stateVersion = 1

// state is a saved checkpoint.
type state struct {
	Version int `json:"version"`
	// Address is Identity.Address of the process that saved the state. Releases that did not record it made the
	// default pipeline id of it.
	Address string `json:"address,omitempty"`
	// Root is the generation of tables that are not listed.
	Root string `json:"root"`
	// Tables maps database, then table, to a position. A dropped table stays, so that one made again
	// under its name does not reuse its numbers.
	Tables map[string]map[string]position `json:"tables"`
	Reader json.RawMessage                `json:"reader"`
}

// position is where a table's numbering stands.
type position struct {
	Generation string `json:"generation"`
	Next       uint64 `json:"next"`
	// Loading says that the numbers from Next on would differ in a replay.
	Loading bool `json:"loading,omitempty"`
	// Target is the ID of the table that holds the changes so far.
	Target string `json:"target,omitempty"`
	// History says that an append table has been sent rows which the source no longer holds.
	History bool `json:"history,omitempty"`
	// Synced says that the latest load was not the first, nor another attempt at that.
	Synced bool `json:"synced,omitempty"`
	// Copies is Target for each further output that has the table, as a URL's query.
	Copies string `json:"copies,omitempty"`
	// Rekeyed says that processors have given a row of this generation another key than its source did.
	Rekeyed bool `json:"rekeyed,omitempty"`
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
	return s, nil
}

// ReaderState returns the reader's part of what a feed saved, or nil if nothing was.
func ReaderState(saved []byte) ([]byte, error) {
	s, err := parseState(saved)
	return s.Reader, err
}
