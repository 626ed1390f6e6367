package postgres_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

// reached reports whether a position of the slot or of its sender has got to lsn.
func (m *mirror) reached(position, lsn string) bool {
	return m.Strings(fmt.Sprintf(`SELECT coalesce(%s >= '%s', false) FROM pg_replication_slots s
		LEFT JOIN pg_stat_replication r ON r.pid = s.active_pid WHERE slot_name = '%s'`, position, lsn, m.Name))[0] == "t"
}

func TestSlotAdvancesWhileIdleAndWhileATableIsParked(t *testing.T) {
	m := newMirror(t, "CREATE TABLE offers (id int PRIMARY KEY, until date); CREATE TABLE other (n int)")
	m.input = `tables: ['public\.offers']`
	m.start()
	m.pipeline.WaitFor(rig.LoadEnded)
	m.Exec("INSERT INTO other SELECT generate_series(1, 10000)")
	idle := m.Strings("SELECT pg_current_wal_lsn()")[0]
	m.pipeline.Until("the slot passed the other table's rows", func() bool { return m.reached("confirmed_flush_lsn", idle) })

	m.Exec("INSERT INTO offers VALUES (1, 'infinity')")
	m.Exec("INSERT INTO other VALUES (0)")
	later := m.Strings("SELECT pg_current_wal_lsn()")[0]
	m.pipeline.WaitMessage("infinity")
	m.pipeline.Until("the slot passed the spooled row", func() bool { return m.reached("confirmed_flush_lsn", later) })
}

func TestLostConnectionsAreMadeAgain(t *testing.T) {
	m := newMirror(t, items, "CREATE TABLE log (n int)")
	m.start()
	for n := range 3 {
		m.Exec(fmt.Sprintf("INSERT INTO log SELECT %d FROM generate_series(1, 500); UPDATE items SET v = v || 'x'", n))
		m.mirrored("items")
		m.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'dlc-connect'")
	}
	m.Exec("INSERT INTO log VALUES (-1)")
	m.mirrored("log")
	m.pipeline.Stop()
}

// selfSigned returns a certificate for 127.0.0.1 and its key, as PEM.
func selfSigned(t *testing.T) (certificate, key []byte) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err = x509.CreateCertificate(nil, template, template, public, private)
	require.NoError(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestTLS(t *testing.T) {
	t.Parallel()
	m := mirrorOf(t, pgtest.NewAlone(t), items)
	certificate, key := selfSigned(t)
	m.Server.WriteFile(t, "server.crt", certificate)
	m.Server.WriteFile(t, "server.key", key)
	m.Server.WriteFile(t, "pg_hba.conf", []byte("hostssl all all 127.0.0.1/32 trust\n"))
	m.Exec("ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()")

	m.input = fmt.Sprintf("tls: {enabled: true, root_cas: %q}", certificate)
	m.start()
	m.mirrored("items")
	m.Exec("DELETE FROM items WHERE id = 1")
	m.mirrored("items")
	require.Equal(t, []string{"t"}, m.Strings("SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'dlc-connect'"))

	stranger, _ := selfSigned(t)
	m.input = fmt.Sprintf("tls: {enabled: true, root_cas: %q}", stranger)
	out, err := rig.Command(t, "check", rig.Config(t, m.yaml()))
	require.Error(t, err)
	require.Contains(t, out, "certificate")
}

func TestExample(t *testing.T) {
	m := newMirror(t, items, "CREATE TABLE tmp_import (n int)")
	example, err := os.ReadFile(filepath.Join(rig.Root(), "config-examples", "postgres.yaml"))
	require.NoError(t, err)
	values := map[string]string{"PG_DSN": m.DSN, "WAREHOUSE:./warehouse": m.warehouse}
	yaml := os.Expand(string(example), func(name string) string { return values[name] })

	out, err := rig.Command(t, "check", rig.Config(t, yaml))
	require.NoError(t, err, out)
	require.Contains(t, out, "shop.items")
	require.NotContains(t, out, "tmp_import")
	m.pipeline = rig.Start(t, yaml)
	m.pipeline.WaitRows("shop.items", m.rows("items"))
	m.Exec("UPDATE items SET v = 'x' WHERE id = 1; CREATE TABLE later AS SELECT 1 AS n")
	m.pipeline.WaitRows("shop.later", m.rows("later"))
	m.pipeline.WaitRows("shop.items", m.rows("items"))
	m.verified()
}
