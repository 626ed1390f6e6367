package kafkatest

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

const brokerSettings = `
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:%[2]d
listeners=PLAINTEXT://127.0.0.1:%[1]d,CONTROLLER://127.0.0.1:%[2]d
advertised.listeners=PLAINTEXT://127.0.0.1:%[1]d
controller.listener.names=CONTROLLER
log.dirs=%[3]s
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.dedupe.buffer.size=4194304
`

// Broker starts a one-node Apache Kafka cluster, as .ci/install/kafka.sh installs it.
func Broker(t testing.TB) *Cluster {
	t.Helper()
	libs := filepath.Join(rig.Installed(t, "kafka", "libs"), "*")
	java := func(args ...string) *exec.Cmd {
		return exec.Command("java", append([]string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", libs}, args...)...)
	}
	port := rig.FreePort(t)
	settings := rig.WriteFile(t, "server.properties", fmt.Sprintf(brokerSettings, port, rig.FreePort(t), t.TempDir()))
	out, err := java("kafka.tools.StorageTool", "format", "--cluster-id", "ZGxjLWNvbm5lY3QtdGVzdA", "--config", settings).CombinedOutput()
	require.NoError(t, err, "%s", out)

	broker, err := rig.Spawn(java("kafka.Kafka", settings))
	require.NoError(t, err)
	t.Cleanup(broker.Kill)
	c := connect(t, fmt.Sprintf("127.0.0.1:%d", port))
	broker.WaitServing(t, "Kafka", func() bool {
		brokers, err := c.Admin.ListBrokers(t.Context())
		return err == nil && len(brokers) > 0
	})
	return c
}
