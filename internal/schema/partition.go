package schema

import (
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// PartitionsOf returns a table's partition fields, without the void ones that version 1 keeps of those it has dropped.
func PartitionsOf(t *lake.Table) (fields []config.PartitionField) {
	spec := t.Metadata.PartitionSpec()
	for _, f := range spec.Fields() {
		if !f.Transform.Equals(iceberg.VoidTransform{}) {
			source, _ := t.Metadata.CurrentSchema().FindColumnName(f.SourceID())
			fields = append(fields, config.PartitionField{Column: source, Transform: f.Transform})
		}
	}
	return fields
}

// newSpec binds `partition_by` to a new table's schema.
func newSpec(fields []config.PartitionField, s *iceberg.Schema) (iceberg.PartitionSpec, error) {
	var options []iceberg.PartitionOption
	for _, p := range fields {
		source, ok := Find(s, p.Column)
		if !ok {
			source, ok = s.FindFieldByNameCaseInsensitive(p.Column)
		}
		if !ok {
			return iceberg.PartitionSpec{}, UnseenError{fmt.Errorf("partition_by names %q, which no row has a value for yet; correct the name, or give its type in `columns`", p.Column)}
		}
		if _, nested := source.Type.(iceberg.NestedType); nested || !p.Transform.CanTransform(source.Type) {
			return iceberg.PartitionSpec{}, fmt.Errorf("partition_by: %s does not apply to column %q (%s); choose another transform, or give the column another type in `columns`",
				p.Transform, p.Column, source.Type)
		}
		name, err := iceberg.GeneratePartitionFieldName(s, iceberg.PartitionField{SourceIDs: []int{source.ID}, Transform: p.Transform})
		if err != nil {
			return iceberg.PartitionSpec{}, fmt.Errorf("partition_by: %w", err)
		}
		for !p.Transform.Equals(iceberg.IdentityTransform{}) {
			if _, taken := Find(s, name); !taken {
				break
			}
			name += "_partition"
		}
		options = append(options, iceberg.AddPartitionFieldBySourceID(source.ID, name, p.Transform, s, nil))
	}
	spec, err := iceberg.NewPartitionSpecOpts(options...)
	if err != nil {
		return spec, fmt.Errorf("partition_by: %w", err)
	}
	return spec, nil
}

// CheckName refuses to give a column the name of another's partition field, present or past. Iceberg's Java library
// cannot open such a table. The id is 0 for a new column.
func CheckName(meta table.Metadata, id int, name string) error {
	for _, spec := range meta.PartitionSpecs() {
		for _, f := range spec.Fields() {
			if f.Name == name && f.SourceID() != id {
				return fmt.Errorf("the table has a partition field named %q, and Spark could not open it with a column of that name too: "+
					"rename the column in a processor, or write to a new `table`", name)
			}
		}
	}
	return nil
}

// checkDecimalPartitions refuses a spec whose manifests cannot be written: iceberg-go gives every decimal
// in a partition the same Avro name.
func checkDecimalPartitions(s *iceberg.Schema, spec iceberg.PartitionSpec) error {
	var names []string
	for _, f := range spec.PartitionType(s).FieldList {
		if _, decimal := f.Type.(iceberg.DecimalType); decimal {
			names = append(names, f.Name)
		}
	}
	if len(names) > 1 {
		return fmt.Errorf("the partition fields %q are decimals, and only one can be: partition by bucket() of the others", names)
	}
	return nil
}
