package hive

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/apache/thrift/lib/go/thrift"
	hms "github.com/beltran/gohive/hive_metastore"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
)

const maxIdle = 8

// pool gives each request a connection of its own. Requests go through Thrift's generic client,
// since the generated one would link all of the metastore's several hundred calls.
type pool struct {
	addresses []string
	user      string
	timeout   time.Duration

	mu     sync.Mutex
	idle   []*connection
	first  int // The address to try first.
	closed bool
}

type connection struct {
	net.Conn
	client *thrift.TStandardClient
}

func newPool(urls, user string, timeout time.Duration) (*pool, error) {
	p := &pool{user: user, timeout: timeout}
	for url := range strings.SplitSeq(urls, ",") {
		address, ok := strings.CutPrefix(strings.TrimSpace(url), "thrift://")
		if _, _, err := net.SplitHostPort(address); err != nil || !ok {
			return nil, fault.Refuse("catalog.url of a hive catalog has the form thrift://host:9083, or several of them joined by commas")
		}
		p.addresses = append(p.addresses, strings.TrimSuffix(address, "/"))
	}
	return p, nil
}

// call makes a request that is safe to repeat. What the metastore throws is in result.
func (p *pool) call(ctx context.Context, method string, args, result thrift.TStruct) error {
	return remote.Retry(ctx, p.timeout, func(ctx context.Context) error { return p.callOnce(ctx, method, args, result) })
}

func (p *pool) callOnce(ctx context.Context, method string, args, result thrift.TStruct) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	conn, err := p.take(ctx)
	if err != nil {
		return fmt.Errorf("connect to the metastore: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err = conn.client.Call(ctx, method, args, result)
	if stop() && err == nil {
		p.put(conn)
		return nil
	}
	_ = conn.Close()
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[thrift.TApplicationException](err); ok && e.TypeId() == thrift.UNKNOWN_METHOD {
		return fault.Refuse("%s: %w: the metastore must be Hive 2.3 or later", method, err)
	}
	p.failOver()
	return fmt.Errorf("%s: %w", method, errors.Join(ctx.Err(), err))
}

func (p *pool) take(ctx context.Context) (*connection, error) {
	p.mu.Lock()
	first := p.first
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		conn := p.idle[last]
		p.idle = p.idle[:last]
		return conn, nil
	}
	p.mu.Unlock()

	var errs []error
	for i := range p.addresses {
		conn, err := p.connect(ctx, p.addresses[(first+i)%len(p.addresses)])
		if err == nil {
			return conn, nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

// connect says who we are, since the metastore otherwise acts on the connection with its own user's rights.
func (p *pool) connect(ctx context.Context, address string) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, p.timeout/time.Duration(len(p.addresses)))
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	protocol := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(socket), nil)
	conn := &connection{Conn: socket, client: thrift.NewTStandardClient(protocol, protocol)}

	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err = conn.client.Call(ctx, "set_ugi", &hms.ThriftHiveMetastoreSetUgiArgs{UserName: p.user}, &hms.ThriftHiveMetastoreSetUgiResult{})
	// Like Hive's own client, go on if the metastore answers that it does not take the call.
	_, declined := errors.AsType[thrift.TApplicationException](err)
	if stop() && (err == nil || declined) {
		return conn, nil
	}
	_ = conn.Close()
	// This counts as a failure to dial, by which callers know that their own request was not sent.
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: conn.RemoteAddr(), Err: fmt.Errorf("set_ugi: %w", errors.Join(ctx.Err(), err))}
}

func (p *pool) put(conn *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdle {
		_ = conn.Close()
		return
	}
	p.idle = append(p.idle, conn)
}

// failOver drops the idle connections, which are likely to be as dead as the one that failed.
func (p *pool) failOver() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.idle {
		_ = conn.Close()
	}
	p.idle = nil
	p.first = (p.first + 1) % len(p.addresses)
}

// Close implements metastore.Client.
func (p *pool) Close() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.failOver()
	return nil
}
