package route_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
)

func TestRulesRenameMergeAndSkip(t *testing.T) {
	router := route.New([]*route.Rule{
		{Match: regexp.MustCompile(`^.*\.tmp_.*$`), Skip: true},
		{Match: regexp.MustCompile(`^(shop)_\d+\.(?P<name>.*)$`), Namespace: route.Template{Text: "$1_all"}, Table: route.Template{Text: "$<name>"}, Prefix: "ods_"},
		{Suffix: "_v1"},
	}, false)
	for source, want := range map[change.Table]string{
		{Database: "shop_1", Name: "orders"}: "shop_all.ods_orders",
		{Database: "shop_2", Name: "$1"}:     "shop_all.ods_$1",
		{Database: "Crm", Name: "a b"}:       "Crm.a b_v1",
	} {
		target, err := router.Target(source, nil)
		require.NoError(t, err)
		require.Equal(t, want, target.Name.String())
	}
	target, err := router.Target(change.Table{Database: "shop_1", Name: "tmp_x"}, nil)
	require.NoError(t, err)
	require.Nil(t, target)
	_, err = router.Target(change.Table{Name: "orders"}, nil)
	require.ErrorContains(t, err, "set `namespace`")
	require.ErrorContains(t, (&route.Rule{Match: regexp.MustCompile(`(a)`), Table: route.Template{Text: "$2"}}).Validate(), "no such group")
}

func TestNamesAreMadeLegalAndClashesRefused(t *testing.T) {
	router := route.New([]*route.Rule{{}}, true)
	target, err := router.Target(change.Table{Database: "Shop-EU", Name: "订单"}, nil)
	require.NoError(t, err)
	require.Equal(t, "shop_eu.u8ba2u5355", target.Name.String())
	other, err := router.Target(change.Table{Database: "shop_eu", Name: "订单"}, nil)
	require.NoError(t, err)
	err = other.CheckSpelling(target.Spelling)
	require.ErrorContains(t, err, `"Shop-EU.订单" and "shop_eu.订单"`)
	require.ErrorContains(t, err, "routes")
}

func TestTheNumberOfTablesIsLimited(t *testing.T) {
	router := route.New([]*route.Rule{{}}, false)
	for i := range route.MaxTables + 1 {
		_, err := router.Target(change.Table{Database: "d", Name: fmt.Sprint(i)}, nil)
		require.Equal(t, i == route.MaxTables, err != nil)
	}
}
