// Package kafka registers the dlc_kafka input.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/source/kafka"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/consumergroup"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/logs"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
)

const name = consumergroup.Input

const (
	fieldBrokers        = "seed_brokers"
	fieldTopics         = "topics"
	fieldPatterns       = "regexp_topics"
	fieldGroup          = consumergroup.Field
	fieldStart          = "start_offset"
	fieldOnGap          = "on_gap"
	fieldTLS            = "tls"
	fieldSASL           = "sasl"
	fieldMechanism      = "mechanism"
	fieldUsername       = "username"
	fieldPassword       = "password"
	fieldClientID       = "client_id"
	fieldRack           = "rack_id"
	fieldSessionTimeout = "session_timeout"
	fieldMetadataMaxAge = "metadata_max_age"

	startEarliest = "earliest"
	startLatest   = "latest"

	gapStop     = "stop"
	gapContinue = "continue"
)

const (
	startChoices = "give earliest, latest, or a time with its zone, such as 2027-01-01T00:00:00+08:00"
	startLint    = `root = if !this.string().re_match("(?i)^(earliest|latest|[0-9-]{10}T[0-9:.]+(Z|[+-][0-9:]{5}))$") { ["` + startChoices + `"] }`
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Services").
		Summary("Reads Kafka topics as a member of a consumer group.").
		Description("With a `dlc_iceberg` output each record is appended once and upserted in its partition's order, "+
			"through crashes and rebalances. With any other output, delivery is at least once.\n\n"+
			"Each message has the record's headers as metadata, and `kafka_key`, `kafka_topic`, `kafka_partition`, `kafka_offset`, "+
			"`kafka_timestamp_ms`, `kafka_timestamp_unix` and `kafka_tombstone_message`.").
		Fields(
			service.NewStringListField(fieldBrokers).
				Description("Brokers to find the cluster through, as host:port. An entry may hold several, with commas between.").
				Example([]string{"localhost:9092"}),
			service.NewStringListField(fieldTopics).
				Description("The topics to read. Unless they are patterns, an entry may hold several, with commas between.").
				Example([]string{"orders"}),
			service.NewBoolField(fieldPatterns).
				Description("Take `topics` as regular expressions, one of which must match the whole of a name. "+
					"Topics that are created later are read too.").
				Default(false),
			service.NewStringField(fieldGroup).
				Description("Processes with the same group share the partitions. A new group reads the topics afresh, and appends them again."),
			service.NewStringField(fieldStart).
				Description("Where a group that has no offsets starts: `earliest`, `latest`, or a time with its zone, for each partition's first "+
					"record of that time or later. Topics and partitions that are found later are read from their start.").
				Examples(startLatest, "2027-01-01T00:00:00+08:00").
				LintRule(startLint).
				Default(startEarliest),
			service.NewStringAnnotatedEnumField(fieldOnGap, map[string]string{
				gapStop:     "Stop with the cause and the remedy.",
				gapContinue: "Read on from the oldest record that is left.",
			}).Description("What to do when records were removed before they were read, or cannot be told from those that are stored.").
				Default(gapStop),
			service.NewTLSToggledField(fieldTLS),
			service.NewObjectListField(fieldSASL,
				service.NewStringEnumField(fieldMechanism, kafka.Plain, kafka.ScramSHA256, kafka.ScramSHA512).
					Description("The SASL mechanism."),
				service.NewStringField(fieldUsername).Description("The user to sign in as."),
				service.NewStringField(fieldPassword).Description("The user's password.").Secret(),
			).Description("Ways to sign in. The first that the broker supports is used.").Default([]any{}).Advanced(),
			service.NewStringField(fieldClientID).
				Description("The name by which brokers know this client in their logs and quotas.").
				Default("dlc-connect").Advanced(),
			service.NewStringField(fieldRack).
				Description("This process's rack or zone, so that brokers can have it read from a replica nearby.").
				Default("").Advanced(),
			service.NewDurationField(fieldSessionTimeout).
				Description("How long the group waits for a silent process before it gives its partitions to others.").
				Default("45s").Advanced(),
			service.NewDurationField(fieldMetadataMaxAge).
				Description("How often to look for new topics and partitions.").
				Default("30s").Advanced(),
		)
}

func init() {
	service.MustRegisterBatchInput(name, spec(), func(conf *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
		config, err := parse(conf)
		if err != nil {
			return nil, err
		}
		return newInput(config, res)
	})
	pipeline.RegisterCheck(name, spec(), func(ctx context.Context, conf *service.ParsedConfig, report *check.Report) []*change.Shape {
		if config, err := parse(conf); report.Passed(name, err) {
			config.Check(ctx, report)
		}
		return nil
	})
}

func parse(conf *service.ParsedConfig) (c kafka.Config, err error) {
	var start, onGap string
	for field, value := range map[string]*string{
		fieldGroup: &c.Group, fieldStart: &start, fieldOnGap: &onGap, fieldClientID: &c.ClientID, fieldRack: &c.Rack,
	} {
		if *value, err = conf.FieldString(field); err != nil {
			return c, err
		}
	}
	for field, value := range map[string]*[]string{fieldBrokers: &c.Brokers, fieldTopics: &c.Topics} {
		if *value, err = conf.FieldStringList(field); err != nil {
			return c, err
		}
	}
	for field, value := range map[string]*time.Duration{fieldSessionTimeout: &c.SessionTimeout, fieldMetadataMaxAge: &c.MetadataMaxAge} {
		if *value, err = conf.FieldDuration(field); err != nil {
			return c, err
		}
	}
	if c.Patterns, err = conf.FieldBool(fieldPatterns); err != nil {
		return c, err
	}
	if c.SASL, err = parseSASL(conf); err != nil {
		return c, err
	}
	secure, enabled, err := conf.FieldTLSToggled(fieldTLS)
	if err != nil {
		return c, err
	}
	if enabled {
		// Benthos returns no configuration when `enabled` is all that is set.
		c.TLS = cmp.Or(secure, &tls.Config{MinVersion: tls.VersionTLS12})
	}
	c.Brokers = splitCommas(c.Brokers)
	if !c.Patterns {
		c.Topics = splitCommas(c.Topics)
	}
	c.Latest = strings.EqualFold(start, startLatest)
	if !c.Latest && !strings.EqualFold(start, startEarliest) {
		if c.StartTime, err = time.Parse(time.RFC3339, start); err != nil || c.StartTime.Unix() < 0 {
			return c, fmt.Errorf("%s is %q: %s", fieldStart, start, startChoices)
		}
	}
	c.PassGaps = strings.EqualFold(onGap, gapContinue)
	c.Log = logs.Slog(conf.Resources().Logger())
	return c, c.Validate()
}

func parseSASL(conf *service.ParsedConfig) ([]sasl.Mechanism, error) {
	entries, err := conf.FieldObjectList(fieldSASL)
	if err != nil {
		return nil, err
	}
	mechanisms := make([]sasl.Mechanism, len(entries))
	for i, entry := range entries {
		var mechanism, user, password string
		for field, value := range map[string]*string{fieldMechanism: &mechanism, fieldUsername: &user, fieldPassword: &password} {
			if *value, err = entry.FieldString(field); err != nil {
				return nil, err
			}
		}
		if mechanisms[i], err = kafka.Mechanism(strings.ToUpper(mechanism), user, password); err != nil {
			return nil, err
		}
	}
	return mechanisms, nil
}

func splitCommas(entries []string) []string {
	var items []string
	for item := range strings.SplitSeq(strings.Join(entries, ","), ",") {
		if item := strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
