// Package kafka reads topics as a member of a consumer group. Each partition is a change.Stream numbered by
// its offsets, and an offset is committed to the group only once every record below it is acknowledged.
package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Config says what to read and how to reach it.
type Config struct {
	Brokers []string
	// Topics holds names or, with Patterns, regular expressions that must match a whole name.
	Topics   []string
	Patterns bool
	Group    string
	// Latest starts a group that has no offsets at the ends of its partitions.
	Latest bool
	// StartTime, unless it is zero, starts such a group at each partition's first record of that time or later.
	StartTime time.Time
	// PassGaps reads on where records are lost or may be stored twice. Otherwise Next returns a GapError.
	PassGaps bool

	ClientID, Rack string
	TLS            *tls.Config
	SASL           []sasl.Mechanism

	SessionTimeout, MetadataMaxAge time.Duration

	Log *slog.Logger
	// OnLag is told now and then the age of the oldest record that has been read and is not yet stored.
	OnLag func(time.Duration)
}

// The SASL mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
)

// Mechanism returns the named way to sign in.
func Mechanism(name, user, password string) (sasl.Mechanism, error) {
	switch name {
	case Plain:
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case ScramSHA256:
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case ScramSHA512:
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("sasl: mechanism %q is not one of %s, %s, %s", name, Plain, ScramSHA256, ScramSHA512)
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Validate finds the mistakes that need no broker to be seen.
func (c Config) Validate() error {
	switch {
	case len(c.Brokers) == 0:
		return errors.New("seed_brokers: give at least one host:port")
	case len(c.Topics) == 0:
		return errors.New("topics: give at least one")
	case c.Group == "":
		return errors.New("consumer_group: give a name, under which the position is kept")
	}
	if i := slices.IndexFunc(c.Brokers, func(b string) bool { return strings.Contains(b, "://") }); i >= 0 {
		return fmt.Errorf("seed_brokers: entry %d is a URL: write host:port, and choose the protocol with tls and sasl", i+1)
	}
	for _, topic := range c.Topics {
		if c.Patterns {
			if _, err := regexp.Compile(topic); err != nil {
				return fmt.Errorf("topics: %w", err)
			}
		} else if !topicName.MatchString(topic) {
			return fmt.Errorf("topics: %q cannot be a topic's name: if it is a pattern, set regexp_topics: true", topic)
		}
	}
	return kgo.ValidateOpts(append(c.connection(), c.membership()...)...)
}

func whole(pattern string) string { return "^(?:" + pattern + ")$" }

// selects reports whether an entry of Topics names the topic.
func (c Config) selects(entry, topic string) bool {
	if !c.Patterns {
		return entry == topic
	}
	matched, _ := regexp.MatchString(whole(entry), topic) // Validate has compiled it.
	return matched
}

func (c Config) reads(topic string) bool {
	return slices.ContainsFunc(c.Topics, func(entry string) bool { return c.selects(entry, topic) })
}

// names returns the topics to ask the brokers about, or nil for all of them.
func (c Config) names() []string {
	if c.Patterns {
		return nil
	}
	return c.Topics
}

// connection returns the options of any client.
func (c Config) connection() []kgo.Opt {
	opts := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.ClientID(c.ClientID),
		kgo.SASL(c.SASL...),
		kgo.MetadataMaxAge(c.MetadataMaxAge),
		kgo.MetadataMinAge(min(c.MetadataMaxAge, time.Second)),
		kgo.DisableClientMetrics(),
	}
	if c.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(c.TLS))
	}
	return opts
}

// membership returns the options of a client that consumes.
func (c Config) membership() []kgo.Opt {
	opts := []kgo.Opt{
		kgo.ConsumerGroup(c.Group),
		kgo.Rack(c.Rack),
		kgo.SessionTimeout(c.SessionTimeout),
		kgo.HeartbeatInterval(min(c.SessionTimeout/10, 3*time.Second)),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// The group's offset passes a transaction's last marker too, so an idle topic shows no lag.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(8 << 20),
		kgo.FetchMaxWait(500 * time.Millisecond),
		// When the broker cannot say where a log diverged, reading it all again is the choice that loses nothing.
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
	}
	if !c.Patterns {
		return append(opts, kgo.ConsumeTopics(c.Topics...))
	}
	var patterns []string
	for _, pattern := range c.Topics {
		patterns = append(patterns, whole(pattern))
	}
	return append(opts, kgo.ConsumeTopics(patterns...), kgo.ConsumeRegex())
}
