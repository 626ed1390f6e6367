package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// A run leaves an existing table's types, partitions and properties as they are. These functions find the settings
// that it would pass over for that reason, or because they apply to nothing.

// Contradictions lists the entries of `columns` and `partition_by` that a table does not meet. Each names its remedy.
func Contradictions(s *config.Settings, t *lake.Table) (found []string) {
	current := t.Metadata.CurrentSchema()
	for _, c := range s.Columns {
		if f, ok := Find(current, c.Name); ok && !agrees(f.Type, c.Type) {
			found = append(found, fmt.Sprintf("`columns` gives %q the type %s, but the table's column is %s and stays so: correct the entry, or write to a new `table`",
				c.Name, TypeName(c.Type), TypeName(f.Type)))
		}
	}
	if own := PartitionsOf(t); len(s.PartitionBy) > 0 && !samePartitions(s.PartitionBy, own) {
		found = append(found, fmt.Sprintf("partition_by is %v, but the table's partitions are %v and stay so: correct or remove partition_by, "+
			"or change them with ALTER TABLE %s ADD PARTITION FIELD", s.PartitionBy, own, SQLName(t.Name)))
	}
	return found
}

// agrees reports whether one type is the other, but for widening and for fields that only one of them has.
func agrees(have, stated iceberg.Type) bool {
	if _, nested := stated.(iceberg.NestedType); !nested {
		return vector.Widest(have, stated).Equals(vector.Widest(stated, have))
	}
	return vector.KindOf(have) == vector.KindOf(stated) &&
		allFields(have, stated, func(own, wanted iceberg.Type) bool { return own == nil || agrees(own, wanted) })
}

func samePartitions(a, b []config.PartitionField) bool {
	spelled := func(fields []config.PartitionField) (texts []string) {
		for _, f := range fields {
			if !f.Transform.Equals(iceberg.VoidTransform{}) {
				texts = append(texts, strings.ToLower(f.String()))
			}
		}
		slices.Sort(texts)
		return texts
	}
	return slices.Equal(spelled(a), spelled(b))
}

// UnsetProperties lists the entries of `table_properties` that a table lacks, or has with another value.
func UnsetProperties(s *config.Settings, t *lake.Table) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		own := t.Property(name)
		if name == versionProperty {
			own = fmt.Sprint(t.Metadata.Version())
		}
		if own != s.Properties[name] {
			names = append(names, name)
		}
	}
	return names
}

// otherTypeNames are those that Iceberg, databases and message schemas have, beside the ones that `columns` takes.
var otherTypeNames = strings.Split("binary,fixed,decimal,numeric,struct,list,map,"+
	"year,bit,tinytext,mediumtext,longtext,tinyblob,blob,mediumblob,longblob,point,linestring,polygon,multipoint,multilinestring,"+
	"multipolygon,geometrycollection,geography,vector,inet4,inet6,"+
	"int2,int4,int8,float4,float8,double precision,serial,bigserial,oid,bytea,bpchar,jsonb,xml,interval,timetz,money,inet,cidr,macaddr,varbit,"+
	"number,varchar2,nvarchar2,nchar,nvarchar,clob,nclob,raw,datetime2,datetimeoffset,"+
	"int32,int64,float32,float64,byte_array,big_decimal,time_of_day,object,array,union,any", ",")

// UnknownMappings lists the keys of `type_mapping` that are neither a common type's name nor one that a source states.
func UnknownMappings(s *config.Settings, sources []*change.Shape) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(s.TypeMapping)) {
		stated := slices.ContainsFunc(sources, func(shape *change.Shape) bool {
			return slices.ContainsFunc(shape.Fields, func(f change.Field) bool { return f.SourceType == name })
		})
		if !stated && !config.IsTypeName(name) && !slices.Contains(otherTypeNames, name) {
			names = append(names, name)
		}
	}
	return names
}
