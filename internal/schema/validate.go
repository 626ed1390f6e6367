package schema

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// Validate finds the faults that the settings alone show.
func Validate(s *config.Settings) error {
	names := make([]string, len(s.Columns))
	for i, c := range s.Columns {
		names[i] = c.Name
	}
	if a, b, ok := config.SameName(names); ok {
		return fmt.Errorf("columns: %q and %q are one column, since names match in any letter case; remove one", a, b)
	}
	if a, b, ok := config.SameName(s.Key); ok {
		return fmt.Errorf("identifier_fields: %q and %q are one column; remove one", a, b)
	}
	if s.OrderWindow < 1 {
		return errors.New("order_window must be at least 1")
	}
	if _, err := datafile.Codec(s.Properties); err != nil {
		return fmt.Errorf("table_properties: %w", err)
	}
	if err := validateProperties(s); err != nil || !s.Upserts() {
		return err
	}
	if s.AllowMoves && s.Encoding == config.Equality {
		return errors.New("allow_partition_moves needs position deletes; set delete_encoding: position, or put the partition columns in identifier_fields")
	}
	for _, name := range s.Key {
		if c, ok := s.Pinned(name); ok {
			if err := checkKeyType(c.Name, c.Type); err != nil {
				return fmt.Errorf("identifier_fields: %w", err)
			}
		}
	}
	for _, p := range s.PartitionBy {
		if len(s.Key) > 0 && !s.AllowMoves && !config.HasName(s.WithSource(s.Key), p.Column) {
			return fmt.Errorf("partition_by: %w", keyLacksPartition(s.Key, p.Column))
		}
	}
	return nil
}

func validateProperties(s *config.Settings) error {
	version, upsert := s.Properties[versionProperty], strings.ToLower(s.Properties[upsertProperty])
	switch {
	case version != "" && version != "1" && version != "2":
		return fmt.Errorf("table_properties: format-version is %q; it must be 1 or 2, the versions that DLC reads", version)
	case s.Upserts() && (version == "1" || upsert != "" && upsert != "true"):
		return fmt.Errorf("table_properties: write_mode %s needs format-version 2 and %s true; remove the entry that says otherwise, or set write_mode: append", s.Mode, upsertProperty)
	case !s.Upserts() && upsert == "true":
		return fmt.Errorf("table_properties: %s is true, which forbids write_mode append; remove it, or set write_mode: upsert", upsertProperty)
	}
	return nil
}
