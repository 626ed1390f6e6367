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
		read(&c.Type, cat.FieldString, "type"),
		read(&c.Warehouse, cat.FieldString, "warehouse"),
		read(&c.URL, cat.FieldString, "url"),
		read(&c.Region, cat.FieldString, "region"),
		read(&c.Engine, cat.FieldString, "engine"),
		read(&c.ResourceGroup, cat.FieldString, "resource_group"),
		read(&c.Name, cat.FieldString, "name"),
		read(&c.Properties, cat.FieldStringMap, "properties"),
		read(&c.Timeout, cat.FieldDuration, "timeout"),
		readCredentials(&c.Credentials, cat),

		read(&c.Auth.Bearer, auth.FieldString, "bearer"),
		read(&c.Auth.ClientID, auth.FieldString, "oauth2", "client_id"),
		read(&c.Auth.ClientSecret, auth.FieldString, "oauth2", "client_secret"),
		read(&c.Auth.TokenURL, auth.FieldString, "oauth2", "server_uri"),
		read(&c.Auth.Scope, auth.FieldString, "oauth2", "scope"),
		read(&c.Auth.SigV4, auth.FieldBool, "aws_sigv4", "enabled"),
		read(&c.Auth.SigV4Service, auth.FieldString, "aws_sigv4", "service"),

		read(&c.Storage.Endpoint, storage.FieldString, "endpoint"),
		read(&c.Storage.Region, storage.FieldString, "region"),
		read(&c.Storage.PathStyle, storage.FieldBool, "force_path_style_urls"),
		read(&c.Storage.Timeout, storage.FieldDuration, "timeout"),
		readCredentials(&c.Storage.Credentials, storage),
	)
	return c, err
}

func readCredentials(c *catalog.Credentials, section *service.ParsedConfig) error {
	conf := section.Namespace("credentials")
	return errors.Join(
		read(&c.ID, conf.FieldString, "id"),
		read(&c.Secret, conf.FieldString, "secret"),
		read(&c.Token, conf.FieldString, "token"),
		read(&c.InstanceRole, conf.FieldBool, "instance_role"),
	)
}

func read[T any](into *T, field func(...string) (T, error), path ...string) (err error) {
	*into, err = field(path...)
	return err
}
