package lakeconf

import (
	"fmt"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
)

func parse(t *testing.T, yaml string) catalog.Config {
	t.Helper()
	conf, err := service.NewConfigSpec().Fields(Fields()...).ParseYAML(yaml, nil)
	require.NoError(t, err)
	c, err := Parse(conf)
	require.NoError(t, err)
	return c
}

func TestEverythingHasADefault(t *testing.T) {
	c := parse(t, `{}`)
	require.Equal(t, catalog.Local, c.Type)
	require.Equal(t, 30*time.Second, c.Timeout)
	require.Equal(t, "catalog", c.Auth.Scope)
}

func TestNestedFieldsAreRead(t *testing.T) {
	c := parse(t, `
catalog: {type: rest, url: "http://c", properties: {prefix: lake}, auth: {oauth2: {client_id: me, client_secret: s}}}
storage: {force_path_style_urls: true, credentials: {id: a, secret: b, token: c}}`)
	require.Equal(t, map[string]string{"prefix": "lake"}, c.Properties)
	require.Equal(t, "me", c.Auth.ClientID)
	require.True(t, c.Storage.PathStyle)
	require.Equal(t, catalog.Credentials{ID: "a", Secret: "b", Token: "c"}, c.Storage.Credentials)
}

func TestLint(t *testing.T) {
	env := service.NewEmptyEnvironment()
	require.NoError(t, env.RegisterOutput("lake", service.NewConfigSpec().Fields(Fields()...), nil))
	for yaml, want := range map[string]string{
		`{}`:                                    "",
		`{catalog: {warehouse: ./w}}`:           "",
		`{catalog: {type: dlc}}`:                "",
		`{catalog: {type: dlc, engine: e}}`:     "",
		`{catalog: {engine: e}}`:                "only a dlc catalog",
		`{catalog: {resource_group: g}}`:        "needs an engine",
		`{catalog: {type: hive}}`:               "needs a url",
		`{catalog: {url: "http://c"}}`:          "takes no url",
		`{catalog: {warehouse: "s3://b"}}`:      "needs a directory",
		`{catalog: {type: dlc, warehouse: /w}}`: "starts with cosn://",
		`{storage: {credentials: {id: a}}}`:     "both id and secret",
		`{catalog: {type: rest, url: u, auth: {bearer: b, aws_sigv4: {enabled: true}}}}`: "only one of",
	} {
		lints, err := env.NewComponentConfigLinter().LintOutputYAML([]byte("lake: " + yaml))
		require.NoError(t, err)
		if want == "" {
			require.Empty(t, lints, yaml)
		} else {
			require.Len(t, lints, 1, yaml)
			require.Contains(t, fmt.Sprint(lints), want)
		}
	}
}
