package catalogs

import (
	"testing"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
)

func TestTheCatalogTakesStorageKeysOnlyIfItHasNoOthers(t *testing.T) {
	var none catalog.Credentials
	right, wrong := catalog.Credentials{ID: dlctest.SecretID, Secret: dlctest.SecretKey}, catalog.Credentials{ID: "AKIDother", Secret: "other"}
	for name, c := range map[string]struct {
		own, variables, storage catalog.Credentials
		remedy                  string
	}{
		"its own come first":            {own: right, variables: wrong, storage: wrong},
		"the variables come next":       {variables: right, storage: wrong},
		"storage's come last":           {storage: right},
		"one variable is no pair":       {variables: catalog.Credentials{ID: wrong.ID}, storage: right},
		"its own are wrong":             {own: wrong, variables: right, remedy: "check catalog.credentials"},
		"the variables are wrong":       {variables: wrong, storage: right, remedy: "check TENCENTCLOUD_SECRET_ID and TENCENTCLOUD_SECRET_KEY"},
		"storage's do not open the API": {storage: wrong, remedy: "check storage.credentials"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TENCENTCLOUD_SECRET_ID", c.variables.ID)
			t.Setenv("TENCENTCLOUD_SECRET_KEY", c.variables.Secret)
			s := mockSite(dlctest.Start(t, dlctest.Behaviour{}))
			s.Credentials, s.Storage.Credentials = c.own, c.storage
			if c.remedy == "" {
				create(t, s.open(t), s.newName())
				return
			}
			_, err := s.open(t).List(t.Context(), "")
			requireRefusal(t, err, c.remedy)
		})
	}
	t.Run("a bucket still takes storage's", func(t *testing.T) {
		t.Setenv("TENCENTCLOUD_SECRET_ID", right.ID)
		t.Setenv("TENCENTCLOUD_SECRET_KEY", right.Secret)
		s := mockSite(dlctest.Start(t, dlctest.Behaviour{}))
		s.Credentials, s.Storage.Credentials, s.Warehouse = none, wrong, externalWarehouse
		_, err := s.open(t).Create(t.Context(), s.newName(), definition)
		requireRefusal(t, err, "check storage.credentials")
	})
}
