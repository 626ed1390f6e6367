package lakeconf

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
)

// Parse reads the fields that Fields declares.
func Parse(conf *service.ParsedConfig) (catalog.Config, error) {
	var c catalog.Config
	cat, auth, storage := conf.Namespace("catalog"), conf.Namespace("catalog", "auth"), conf.Namespace("storage")
	err := errors.Join(
		Read(&c.Type, cat.FieldString, "type"),
		Read(&c.Warehouse, cat.FieldString, "warehouse"),
		Read(&c.URL, cat.FieldString, "url"),
		Read(&c.Region, cat.FieldString, "region"),
		Read(&c.Engine, cat.FieldString, "engine"),
		Read(&c.ResourceGroup, cat.FieldString, "resource_group"),
		Read(&c.Name, cat.FieldString, "name"),
		Read(&c.Properties, cat.FieldStringMap, "properties"),
		Read(&c.Timeout, cat.FieldDuration, "timeout"),
		readCredentials(&c.Credentials, cat),

		Read(&c.Auth.Bearer, auth.FieldString, "bearer"),
		Read(&c.Auth.ClientID, auth.FieldString, "oauth2", "client_id"),
		Read(&c.Auth.ClientSecret, auth.FieldString, "oauth2", "client_secret"),
		Read(&c.Auth.TokenURL, auth.FieldString, "oauth2", "server_uri"),
		Read(&c.Auth.Scope, auth.FieldString, "oauth2", "scope"),
		Read(&c.Auth.SigV4, auth.FieldBool, "aws_sigv4", "enabled"),
		Read(&c.Auth.SigV4Service, auth.FieldString, "aws_sigv4", "service"),

		Read(&c.Storage.Endpoint, storage.FieldString, "endpoint"),
		Read(&c.Storage.Region, storage.FieldString, "region"),
		Read(&c.Storage.PathStyle, storage.FieldBool, "force_path_style_urls"),
		Read(&c.Storage.Timeout, storage.FieldDuration, "timeout"),
		readCredentials(&c.Storage.Credentials, storage),
	)
	return c, err
}

func readCredentials(c *catalog.Credentials, section *service.ParsedConfig) error {
	conf := section.Namespace("credentials")
	return errors.Join(
		Read(&c.ID, conf.FieldString, "id"),
		Read(&c.Secret, conf.FieldString, "secret"),
		Read(&c.Token, conf.FieldString, "token"),
		Read(&c.InstanceRole, conf.FieldBool, "instance_role"),
	)
}

// Read stores a field's value, so that the errors of several fields can be joined and checked once.
func Read[T any](into *T, field func(...string) (T, error), path ...string) (err error) {
	*into, err = field(path...)
	return err
}
