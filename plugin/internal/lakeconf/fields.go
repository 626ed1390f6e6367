// Package lakeconf declares and reads the catalog and storage sections of a configuration.
package lakeconf

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
)

// Fields returns the catalog and storage fields. Everything in them has a default.
func Fields() []*service.ConfigField {
	return []*service.ConfigField{catalogField(), storageField()}
}

func text(name, description string) *service.ConfigField {
	return service.NewStringField(name).Description(description).Default("")
}

func flag(name, description string) *service.ConfigField {
	return service.NewBoolField(name).Description(description).Default(false)
}

func catalogField() *service.ConfigField {
	return service.NewObjectField("catalog",
		service.NewStringAnnotatedEnumField("type", map[string]string{
			catalog.Local: "A SQLite file in the warehouse directory.",
			catalog.DLC:   "Tencent Cloud Data Lake Compute.",
			catalog.REST:  "An Iceberg REST catalog.",
			catalog.Hive:  "A Hive metastore.",
			catalog.SQL:   "Iceberg's JDBC catalog in PostgreSQL or MySQL.",
		}).Description("The kind of catalog.").Default(catalog.Local),
		text("warehouse", "Where new tables go. For `local` it is a directory, `./warehouse` if left empty. "+
			"For `rest` it is passed to the server. For `dlc`, leave it empty to create native tables.").
			Examples("./warehouse", "s3://lake/warehouse", "cosn://lake-1250000000/warehouse"),
		text("url", "The address of a `rest`, `hive` or `sql` catalog. For `dlc` it replaces the API endpoint.").
			Examples("https://catalog.example.com", "thrift://metastore:9083", "postgres://user:${PASSWORD}@db:5432/iceberg").Secret(),
		text("region", "The region of a `dlc` catalog, `TENCENTCLOUD_REGION` if left empty, or of a `rest` catalog that takes SigV4.").
			Example("ap-guangzhou"),
		text("engine", "The Spark engine on which a `dlc` catalog creates databases and tables, by SQL tasks. "+
			"If left empty they are created by API calls that none of Tencent's clients makes."),
		text("resource_group", "The resource group of `engine`, if that is a standard engine.").Advanced(),
		text("name", "The catalog's name: `default` for `local` and `sql`, and `DataLakeCatalog` for `dlc`, if left empty.").Advanced(),
		credentialsField("Keys for a `dlc` catalog, or for a `rest` catalog that takes SigV4. "+
			"If left empty they come from the `TENCENTCLOUD_*` or `AWS_*` variables. "+
			"A `dlc` catalog that finds none there takes `storage.credentials`.").Advanced(),
		authField(),
		service.NewStringMapField("properties").
			Description("Further settings of the catalog, such as `prefix` and `header.<name>` for `rest`.").
			Default(map[string]any{}).Advanced().Secret(),
		service.NewDurationField("timeout").Description("The limit on one request to the catalog.").Default("30s").Advanced(),
	).Description("The catalog that holds the tables.").LintRule(`
let type = this.type.or("local")
let warehouse = this.warehouse.or("")
let remote_warehouse = $warehouse.contains("://") && !$warehouse.has_prefix("file:")
root = [
  if ["rest", "hive", "sql"].contains($type) && this.url.or("") == "" { "a %s catalog needs a url".format($type) },
  if $type == "local" && this.url.or("") != "" { "the local catalog takes no url: set type to dlc, rest, hive or sql" },
  if $type == "local" && $remote_warehouse { "the local catalog needs a directory as its warehouse: set type to dlc, rest, hive or sql" },
  if $type != "dlc" && this.engine.or("") != "" { "only a dlc catalog takes an engine" },
  if this.engine.or("") == "" && this.resource_group.or("") != "" { "a resource_group needs an engine" },
  if $type == "dlc" && $warehouse != "" && !$warehouse.re_match("^(cosn://|lakefs://|[$][{])") {
    "a dlc warehouse starts with cosn:// or lakefs://: leave it empty for native tables"
  },
]`)
}

func authField() *service.ConfigField {
	return service.NewObjectField("auth",
		text("bearer", "A token to send with each request.").Secret(),
		service.NewObjectField("oauth2",
			text("client_id", "The client's id."),
			text("client_secret", "The client's secret.").Secret(),
			text("server_uri", "The token endpoint, the catalog's `/v1/oauth/tokens` if left empty."),
			service.NewStringField("scope").Description("The scope to ask for.").Default("catalog"),
		).Description("The OAuth2 client credentials flow. Tokens are renewed as they expire."),
		service.NewObjectField("aws_sigv4",
			flag("enabled", "Sign requests with the catalog's `credentials` and `region`."),
			service.NewStringField("service").Description("The service to sign for.").Default("execute-api").Examples("glue", "s3tables"),
		).Description("AWS Signature Version 4."),
	).Description("How to authenticate with a `rest` catalog.").Advanced().LintRule(`
let ways = [this.bearer.or("") != "", this.oauth2.client_secret.or("") != "", this.aws_sigv4.enabled.or(false) == true]
root = if $ways.filter(set -> set).length() > 1 { ["set only one of bearer, oauth2 and aws_sigv4"] }`)
}

func storageField() *service.ConfigField {
	return service.NewObjectField("storage",
		text("endpoint", "The S3 endpoint. If left empty it is AWS's for `s3://`, and COS's for `cosn://` and `lakefs://`.").
			Example("http://localhost:8333"),
		text("region", "The buckets' region, the catalog's if left empty."),
		flag("force_path_style_urls", "Put the bucket in the path of a request instead of its host name. COS refuses this."),
		credentialsField("Keys for the buckets. If left empty they are those that the catalog hands out, "+
			"else a `dlc` catalog's own, else those in the `AWS_*` or `TENCENTCLOUD_*` variables. "+
			"DLC's managed buckets take the keys that DLC hands out, even if these are set."),
		service.NewDurationField("timeout").Description("The limit on one request to storage.").Default("2m").Advanced(),
	).Description("Object storage, for `s3://`, `cosn://` and `lakefs://` locations.").Advanced()
}

func credentialsField(description string) *service.ConfigField {
	return service.NewObjectField("credentials",
		text("id", "The SecretId or access key id."),
		text("secret", "The SecretKey or secret access key.").Secret(),
		text("token", "The session token of temporary keys.").Secret(),
		flag("instance_role", "Take the keys of the role that the machine or pod runs as, and renew them as they expire.").Advanced(),
	).Description(description).LintRule(`
root = [
  if (this.id.or("") == "") != (this.secret.or("") == "") { "set both id and secret, or neither" },
  if this.id.or("") != "" && this.instance_role.or(false) == true { "set either keys or instance_role" },
]`)
}
