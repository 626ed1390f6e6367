package rest

import (
	"encoding/json"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// updateFields is what spell needs of an update. iceberg-go shows that only as JSON.
type updateFields struct {
	Schema   *iceberg.Schema `json:"schema"`
	Snapshot struct {
		Summary iceberg.Properties `json:"summary"`
	} `json:"snapshot"`
	SnapshotIDs []int64 `json:"snapshot-ids"`
}

// spell puts updates in the forms that the server takes, and returns with them the snapshots that they remove.
// Servers built on Iceberg's Java library up to 1.8 remove one snapshot in each update, and refuse a schema that
// lacks the newest column unless told its id. All others take those forms too.
func (s *server) spell(base table.Metadata, updates []table.Update) (spelled []any, expired []int64, err error) {
	spelled = []any{}
	lastColumn := base.LastColumnID()
	for _, update := range updates {
		var fields updateFields
		switch action := update.Action(); {
		case action == table.UpdateAddSchema:
			fields, err = fieldsOf(update)
			if err != nil {
				return nil, nil, err
			}
			lastColumn = max(lastColumn, fields.Schema.HighestFieldID())
			spelled = append(spelled, map[string]any{"action": action, "schema": fields.Schema, "last-column-id": lastColumn})
		case action == table.UpdateRemoveSnapshots && s.isNessie():
			// Nessie refuses this, and has no need of it: it shows no snapshot but the newest.
		case action == table.UpdateRemoveSnapshots:
			fields, err = fieldsOf(update)
			for _, id := range fields.SnapshotIDs {
				spelled = append(spelled, map[string]any{"action": action, "snapshot-ids": []int64{id}})
			}
			expired = append(expired, fields.SnapshotIDs...)
		case action == table.UpdateAddSnapshot && s.isUnity():
			fields, err = fieldsOf(update)
			if fields.Snapshot.Summary.GetInt("added-delete-files", 0) > 0 {
				err = errUnityUpserts
			}
			spelled = append(spelled, update)
		default:
			spelled = append(spelled, update)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return spelled, expired, nil
}

func fieldsOf(update table.Update) (fields updateFields, err error) {
	data, err := json.Marshal(update)
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	if err != nil {
		return fields, fmt.Errorf("encode %s: %w", update.Action(), err)
	}
	return fields, nil
}
