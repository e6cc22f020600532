package amqp091

import "github.com/lepusmq/lepus/codec/wire091"

// A dialect is a version of the protocol, by what sets it apart on the wire.
type dialect struct {
	name         string
	major, minor byte // as connection.start has them
	// close is the number of connection.close, which close-ok follows.
	close wire091.Method
	// early says that channel.open-ok has no field, and that basic.consume need have no arguments. Nor are there
	// capabilities: they are booleans, which a client may fail to read, and connection.blocked has the number of close.
	early bool
}

var (
	amqp091 = &dialect{name: "AMQP 0-9-1", minor: 9, close: wire091.ConnectionClose}
	amqp09  = &dialect{name: "AMQP 0-9", minor: 9, close: wire091.ConnectionClose}
	amqp08  = &dialect{name: "AMQP 0-8", major: 8, close: 10<<16 | 60, early: true}
)

// dialects has them by their protocol headers. Clients of 0-8 differ in theirs.
var dialects = map[string]*dialect{
	wire091.ProtocolHeader: amqp091,
	"AMQP\x01\x01\x00\x09": amqp09,
	"AMQP\x01\x01\x08\x00": amqp08,
	"AMQP\x01\x01\x09\x01": amqp08,
}

func (d *dialect) closeOK() wire091.Method { return d.close + 1 }

// translate returns the number that 0-9-1 has for a client's method.
func (d *dialect) translate(m wire091.Method) wire091.Method {
	switch m {
	case d.close:
		return wire091.ConnectionClose
	case d.closeOK():
		return wire091.ConnectionCloseOK
	default:
		return m
	}
}
