package config

import "fmt"

// Kind is a kind of schema change, spelled as in `schema_changes`.
type Kind string

// The kinds of schema change.
const (
	AddColumn     Kind = "add_column"
	RenameColumn  Kind = "rename_column"
	ChangeType    Kind = "change_type"
	TruncateTable Kind = "truncate_table"
	DropColumn    Kind = "drop_column"
	RenameTable   Kind = "rename_table"
	DropTable     Kind = "drop_table"
)

// Kinds lists them all.
var Kinds = []Kind{AddColumn, RenameColumn, ChangeType, TruncateTable, DropColumn, RenameTable, DropTable}

// Policy is the response to a kind of schema change. Log is Ignore with a warning.
type Policy string

// The policies.
const (
	Apply  Policy = "apply"
	Ignore Policy = "ignore"
	Log    Policy = "log"
	Fail   Policy = "fail"
	// Reload, for ChangeType alone, is Apply that replaces a column which Iceberg cannot convert.
	Reload Policy = "reload"
)

// Policies is `schema_changes`. A kind that is missing has its default.
type Policies map[Kind]Policy

// Of returns Apply, Ignore, Log or Fail. By default, changes that would take data from the lake are only logged.
func (p Policies) Of(kind Kind) Policy {
	if policy, ok := p[kind]; policy == Reload {
		return Apply
	} else if ok {
		return policy
	}
	if kind == DropColumn || kind == RenameTable || kind == DropTable {
		return Log
	}
	return Apply
}

// Policies lists those that a kind can have.
func (k Kind) Policies() []Policy {
	if k == ChangeType {
		return []Policy{Apply, Reload, Ignore, Log, Fail}
	}
	return []Policy{Apply, Ignore, Log, Fail}
}

// NoKey is `on_no_key`: the response to a table with no key where the write mode needs one.
type NoKey string

// The responses.
const (
	NoKeyAppend NoKey = "append"
	NoKeySkip   NoKey = "skip"
	NoKeyFail   NoKey = "fail"
)

// Forbidden returns the error for a change, such as `column "total" was added`, whose policy is Fail.
func Forbidden(kind Kind, what string) error {
	return fmt.Errorf("%s, and schema_changes.%s is fail: set it to apply, log or ignore to go on", what, kind)
}
