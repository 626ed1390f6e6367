package ddlplan

import (
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
)

// Event is one thing that DDL did to a source table.
type Event struct {
	Kind config.Kind
	// What tells a user of it, as in `column "a" of shop.orders was dropped`.
	What string
}

func columnAdded(source change.Table, name string) Event {
	return Event{config.AddColumn, fmt.Sprintf("column %q was added to %s", name, source.Qualified())}
}

func columnDropped(source change.Table, name string) Event {
	return Event{config.DropColumn, fmt.Sprintf("column %q of %s was dropped", name, source.Qualified())}
}

func columnRenamed(source change.Table, from, to string) Event {
	return Event{config.RenameColumn, fmt.Sprintf("column %q of %s was renamed to %q", from, source.Qualified(), to)}
}

func tableDropped(source change.Table) Event {
	return Event{config.DropTable, source.Qualified() + " was dropped"}
}

func tableRenamed(source, to change.Table) Event {
	return Event{config.RenameTable, source.Qualified() + " was renamed to " + to.Qualified()}
}

// allows applies `schema_changes` to an event, and reports whether the lake is to do the same. It calls log if the
// policy asks for a warning.
func allows(s *config.Settings, e Event, log func(Event)) (bool, error) {
	policy := s.Changes.Of(e.Kind)
	switch policy {
	case config.Fail:
		return false, config.Forbidden(e.Kind, e.What)
	case config.Log:
		log(e)
	}
	return policy == config.Apply, nil
}

// Truncates reports whether a truncate removes rows. An append table keeps the rows that its source loses.
func Truncates(s *config.Settings, what string, log func(Event)) (bool, error) {
	if !s.Upserts() {
		return false, nil
	}
	return allows(s, Event{config.TruncateTable, what}, log)
}
