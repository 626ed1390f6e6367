package operate

import (
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// onSmallDisk runs a pipeline in a mount namespace of its own, where its warehouse is a 4 MiB file system.
// The function that it returns runs a script there, with the warehouse as $1, the binary as $2 and the config as $3.
func (s *site) onSmallDisk(yaml string) (*rig.Pipeline, func(script string) string) {
	const mount = `mount -t tmpfs -o size=4m none "$1"`
	config := rig.Config(s.t, yaml)
	shell := func(program string, options []string, script string) *exec.Cmd {
		return exec.Command(program, append(options, "sh", "-c", script, "sh", s.warehouse, rig.Binary(s.t), config)...)
	}
	private := []string{"--map-root-user", "--mount"}
	if out, err := shell("unshare", private, mount).CombinedOutput(); err != nil {
		rig.Missing(s.t, "Linux user namespaces, with unshare and nsenter: "+err.Error()+": "+string(out))
	}
	p := rig.StartCommand(s.t, shell("unshare", private, mount+` && exec "$2" run "$3"`))
	p.WaitLaunch()
	return p, func(script string) string {
		cmd := shell("nsenter", []string{"--target", strconv.Itoa(p.Pid()), "--user", "--mount", "--preserve-credentials"}, script)
		out, err := cmd.CombinedOutput()
		require.NoError(s.t, err, "%s", out)
		return string(out)
	}
}

func TestStorageMishapIsNamedAndLosesNothing(t *testing.T) {
	for name, c := range map[string]struct{ cause, mend, message string }{
		"full disk":           {`cat /dev/zero >"$1/filler" || true`, `rm "$1/filler"`, "no space left on device: free space"},
		"read-only warehouse": {`mount --bind -o ro "$1" "$1"`, `umount --lazy "$1"`, "read-only file system: mount the warehouse"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			p, inside := s.onSmallDisk(s.http() + s.input(bareMetadata) + output(s.local()))
			s.send("orders", id(1))
			s.waitAcknowledged(p, 1)

			inside(c.cause)
			s.send("orders", id(2), id(3))
			s.waitUnready(p, c.message)
			p.WaitMessage(c.message)
			s.send("fresh", id(1))
			require.EqualValues(t, 1, s.Committed(group))

			inside(c.mend)
			s.waitAcknowledged(p, 4)
			s.waitReady(p)
			rig.RequireRows(t, ids(1, 3), rig.Rows(t, inside(`"$2" table scan --json "$3" shop.orders`)))
			rig.RequireRows(t, ids(1, 1), rig.Rows(t, inside(`"$2" table scan --json "$3" shop.fresh`)))
		})
	}
}

func TestDroppedTableIsMadeAgainWithAWarning(t *testing.T) {
	s := newSite(t)
	p := rig.Start(t, s.yaml("write_mode: upsert", "identifier_fields: [id]"))
	s.send("orders", id(1))
	s.waitAcknowledged(p, 1)
	s.drop("orders")
	s.send("orders", id(2), id(1))
	s.waitAcknowledged(p, 3)
	require.Contains(t, p.Log(), "Table shop.orders has been dropped")
	rig.RequireRows(t, ids(1, 2), rig.Scan(t, p.Config, "shop.orders"))
}

func TestDroppedTableThatMayNotBeCreatedIsParkedUntilItIsBack(t *testing.T) {
	s := newSite(t)
	create := func() {
		rig.Run(t, `input: {generate: {count: 1, mapping: 'root.id = 1'}}`+"\n"+output(s.local(), "table: orders"))
	}
	create()
	p := rig.Start(t, s.yaml("create_table: false"))
	s.send("orders", id(9))
	s.waitAcknowledged(p, 1)
	s.drop("orders")
	s.send("orders", id(2))
	s.waitUnready(p, "table shop.orders does not exist")
	s.waitAcknowledged(p, 2)

	create()
	s.waitReady(p)
	rig.RequireRows(t, ids(1, 2), rig.Scan(t, p.Config, "shop.orders"))
}

func TestTableWhoseUploadsFailLetsTheOthersGoOn(t *testing.T) {
	s := newSite(t)
	p, inside := s.onSmallDisk(s.http() + s.input(bareMetadata) + output(s.local()))
	s.send("orders", id(1))
	s.waitAcknowledged(p, 1)
	inside(`mount --bind -o ro "$1"/shop*/orders "$1"/shop*/orders`)
	s.send("orders", id(2))
	s.waitUnready(p, "table shop.orders is parked")
	for n := 1; n <= 3; n++ {
		s.send("sound", id(n))
		p.Until("the other table has the row", func() bool { return s.metric("dlc_rows_total", `table="shop.sound"`) == float64(n) })
	}
	s.waitUnready(p, "shop.orders")
	s.waitAcknowledged(p, 5)

	inside(`umount --lazy "$1"/shop*/orders`)
	s.waitReady(p)
	rig.RequireRows(t, ids(1, 2), rig.Rows(t, inside(`"$2" table scan --json "$3" shop.orders`)))
}
