package server

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// ErrEnd marks the end of a list of packets.
var ErrEnd = errors.New("end of reply")

const (
	// readBuffer is the size of a connection's buffer. A packet that fits in it is never copied.
	readBuffer = 256 << 10
	// keptBuffer is the largest buffer for longer packets that a connection holds on to.
	keptBuffer = 16 << 20
	headerSize = 4
)

// Command sends a command's code and arguments.
func (c *Conn) Command(code byte, arguments []byte) error {
	c.client.ResetSequence()
	c.socket.received = 0
	return c.client.WritePacket(append([]byte{0, 0, 0, 0, code}, arguments...))
}

// Packet returns the next packet of a reply, valid until the next call, or ErrEnd at the end of a list.
func (c *Conn) Packet() ([]byte, error) {
	packet, err := c.readPacket()
	switch {
	case err != nil:
		return nil, err
	case len(packet) == 0:
		return nil, mysql.ErrMalformPacket
	case packet[0] == mysql.ERR_HEADER:
		return nil, c.client.HandleErrorPacket(slices.Clone(packet))
	case packet[0] == mysql.EOF_HEADER && len(packet) < 9:
		return nil, ErrEnd
	}
	return packet, nil
}

// readPacket does without the library's reader, which copies each packet three times.
func (c *Conn) readPacket() ([]byte, error) {
	size, err := c.readHeader()
	if err != nil {
		return nil, err
	}
	if size > readBuffer {
		return c.readLong(size)
	}
	packet, err := c.in.Peek(size)
	_, _ = c.in.Discard(len(packet))
	return packet, err
}

// readHeader returns the length of the part that follows.
func (c *Conn) readHeader() (int, error) {
	header, err := c.in.Peek(headerSize)
	if err != nil {
		return 0, err
	}
	if header[3] != c.client.Sequence {
		return 0, mysql.ErrMalformPacket
	}
	c.client.Sequence++
	_, _ = c.in.Discard(headerSize)
	return int(binary.LittleEndian.Uint32(header)) & mysql.MaxPayloadLen, nil
}

// readLong reads a packet that outgrows the buffer. A part of the greatest length is followed by another.
func (c *Conn) readLong(size int) (packet []byte, err error) {
	packet = c.long[:0]
	for {
		end := len(packet) + size
		packet = slices.Grow(packet, size)[:end]
		if _, err := io.ReadFull(c.in, packet[end-size:]); err != nil {
			return nil, err
		}
		if size < mysql.MaxPayloadLen {
			break
		}
		size, err = c.readHeader()
		if err != nil {
			return nil, err
		}
	}
	if cap(packet) <= keptBuffer {
		c.long = packet
	}
	return packet, nil
}

func (c *Conn) untilEOF(visit func(packet []byte) error) error {
	for {
		packet, err := c.Packet()
		if err == nil {
			err = visit(packet)
		} else if errors.Is(err, ErrEnd) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
