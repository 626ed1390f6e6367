package commit

// CreatedKey is the property that marks a table which a pipeline has created, and CreatedVersion its value.
const CreatedKey, CreatedVersion = "dlc-connect.created", "v1"

// CreatedByUs reports whether a pipeline created the table.
func (v *View) CreatedByUs() bool { return v.Properties[CreatedKey] != "" }
