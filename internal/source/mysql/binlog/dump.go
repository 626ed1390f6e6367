package binlog

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
)

const (
	heartbeat = 500 * time.Millisecond
	// readTimeout is how long a server may send nothing, heartbeats included, before it is taken for lost.
	readTimeout = time.Minute
	// firstEvent is the offset of a file's first event.
	firstEvent = 4
)

// ErrGone says that the server no longer has, or never had, the binlog that was asked for.
var ErrGone = errors.New("the server cannot send the binlog")

// dump is a connection on which the server sends binlog events.
type dump struct {
	conn *server.Conn
	// checksums says whether the current file's events end in one.
	checksums bool
}

// event is a binlog event without its checksum. Its body is valid until the next one is read.
type event struct {
	replication.EventHeader
	body []byte
}

// open asks for the events after a position. Unless follow is set, they end at the end of the log.
func (l Log) open(ctx context.Context, from Position, follow bool) (*dump, error) {
	conn, err := l.Address.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := request(conn, l.Info.MariaDB, from, follow); err != nil {
		conn.Close()
		return nil, fmt.Errorf("request binlog: %w", err)
	}
	conn.SetReadTimeout(readTimeout)
	return &dump{conn: conn}, nil
}

func request(conn *server.Conn, mariaDB bool, from Position, follow bool) error {
	// "NONE" declares that checksums are understood, and leaves the first event without one.
	err := conn.Exec(fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', "+
		"@master_heartbeat_period = %d, @source_heartbeat_period = %[1]d, @mariadb_slave_capability = 4", heartbeat))
	if err != nil {
		return err
	}
	var flags uint16
	if !follow {
		flags = replication.BINLOG_DUMP_NON_BLOCK
	}
	// A server drops the older of two replicas with one id, and ids in use are nearly always small.
	id := 1<<31 | rand.Uint32() //nolint:gosec // not a secret
	le := binary.LittleEndian

	offset := from.Offset
	if !from.GTIDs.Empty() {
		set, err := from.GTIDs.set()
		if err != nil {
			return err
		}
		if !mariaDB {
			args := le.AppendUint32(le.AppendUint32(le.AppendUint16(nil, flags), id), 0)
			encoded := set.Encode()
			args = le.AppendUint32(le.AppendUint64(args, firstEvent), uint32(len(encoded)))
			return conn.Command(mysql.COM_BINLOG_DUMP_GTID, append(args, encoded...))
		}
		if err := conn.Exec(fmt.Sprintf("SET @slave_connect_state = '%s'", set)); err != nil {
			return err
		}
		offset = Offset{Pos: firstEvent}
	}
	if offset.Pos > math.MaxUint32 {
		return fault.Refuse("%w: %s lies beyond 4 GiB, which only GTIDs can address", ErrGone, offset)
	}
	args := le.AppendUint32(le.AppendUint16(le.AppendUint32(nil, uint32(offset.Pos)), flags), id)
	return conn.Command(mysql.COM_BINLOG_DUMP, append(args, offset.File...))
}

// next reads an event. Its error is server.ErrEnd at the end of the log.
func (d *dump) next(e *event) error {
	packet, err := d.conn.Packet()
	if server.Code(err) == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return fmt.Errorf("%w: %w", ErrGone, err)
	}
	if err == nil {
		err = e.Decode(packet[1:])
	}
	if err != nil {
		return fmt.Errorf("read binlog: %w", err)
	}
	raw := packet[1:]
	e.body = raw[replication.EventHeaderSize:]
	switch {
	case e.EventType == replication.FORMAT_DESCRIPTION_EVENT:
		var format replication.FormatDescriptionEvent
		if err := format.Decode(e.body); err != nil {
			return fmt.Errorf("read binlog: %w", err)
		}
		d.checksums = format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
	case d.checksums:
		n := len(raw) - crc32.Size
		if n < replication.EventHeaderSize || crc32.ChecksumIEEE(raw[:n]) != binary.LittleEndian.Uint32(raw[n:]) {
			return fmt.Errorf("read binlog: event ending at %d: %w", e.LogPos, replication.ErrChecksumMismatch)
		}
		e.body = raw[replication.EventHeaderSize:n]
	}
	return nil
}
