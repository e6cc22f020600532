package wire091

import "fmt"

// A Method is a class number in its upper half and a method number in its lower.
type Method uint32

// The methods of AMQP 0-9-1 and of RabbitMQ's extensions.
const (
	ConnectionStart          Method = 10<<16 | 10
	ConnectionStartOK        Method = 10<<16 | 11
	ConnectionSecure         Method = 10<<16 | 20
	ConnectionSecureOK       Method = 10<<16 | 21
	ConnectionTune           Method = 10<<16 | 30
	ConnectionTuneOK         Method = 10<<16 | 31
	ConnectionOpen           Method = 10<<16 | 40
	ConnectionOpenOK         Method = 10<<16 | 41
	ConnectionClose          Method = 10<<16 | 50
	ConnectionCloseOK        Method = 10<<16 | 51
	ConnectionBlocked        Method = 10<<16 | 60
	ConnectionUnblocked      Method = 10<<16 | 61
	ConnectionUpdateSecret   Method = 10<<16 | 70
	ConnectionUpdateSecretOK Method = 10<<16 | 71

	ChannelOpen    Method = 20<<16 | 10
	ChannelOpenOK  Method = 20<<16 | 11
	ChannelFlow    Method = 20<<16 | 20
	ChannelFlowOK  Method = 20<<16 | 21
	ChannelClose   Method = 20<<16 | 40
	ChannelCloseOK Method = 20<<16 | 41

	AccessRequest   Method = 30<<16 | 10
	AccessRequestOK Method = 30<<16 | 11

	ExchangeDeclare   Method = 40<<16 | 10
	ExchangeDeclareOK Method = 40<<16 | 11
	ExchangeDelete    Method = 40<<16 | 20
	ExchangeDeleteOK  Method = 40<<16 | 21
	ExchangeBind      Method = 40<<16 | 30
	ExchangeBindOK    Method = 40<<16 | 31
	ExchangeUnbind    Method = 40<<16 | 40
	ExchangeUnbindOK  Method = 40<<16 | 51

	QueueDeclare   Method = 50<<16 | 10
	QueueDeclareOK Method = 50<<16 | 11
	QueueBind      Method = 50<<16 | 20
	QueueBindOK    Method = 50<<16 | 21
	QueuePurge     Method = 50<<16 | 30
	QueuePurgeOK   Method = 50<<16 | 31
	QueueDelete    Method = 50<<16 | 40
	QueueDeleteOK  Method = 50<<16 | 41
	QueueUnbind    Method = 50<<16 | 50
	QueueUnbindOK  Method = 50<<16 | 51

	BasicQos          Method = 60<<16 | 10
	BasicQosOK        Method = 60<<16 | 11
	BasicConsume      Method = 60<<16 | 20
	BasicConsumeOK    Method = 60<<16 | 21
	BasicCancel       Method = 60<<16 | 30
	BasicCancelOK     Method = 60<<16 | 31
	BasicPublish      Method = 60<<16 | 40
	BasicReturn       Method = 60<<16 | 50
	BasicDeliver      Method = 60<<16 | 60
	BasicGet          Method = 60<<16 | 70
	BasicGetOK        Method = 60<<16 | 71
	BasicGetEmpty     Method = 60<<16 | 72
	BasicAck          Method = 60<<16 | 80
	BasicReject       Method = 60<<16 | 90
	BasicRecoverAsync Method = 60<<16 | 100
	BasicRecover      Method = 60<<16 | 110
	BasicRecoverOK    Method = 60<<16 | 111
	BasicNack         Method = 60<<16 | 120

	ConfirmSelect   Method = 85<<16 | 10
	ConfirmSelectOK Method = 85<<16 | 11

	TxSelect     Method = 90<<16 | 10
	TxSelectOK   Method = 90<<16 | 11
	TxCommit     Method = 90<<16 | 20
	TxCommitOK   Method = 90<<16 | 21
	TxRollback   Method = 90<<16 | 30
	TxRollbackOK Method = 90<<16 | 31
)

var methodNames = map[Method]string{
	ConnectionStart:          "connection.start",
	ConnectionStartOK:        "connection.start-ok",
	ConnectionSecure:         "connection.secure",
	ConnectionSecureOK:       "connection.secure-ok",
	ConnectionTune:           "connection.tune",
	ConnectionTuneOK:         "connection.tune-ok",
	ConnectionOpen:           "connection.open",
	ConnectionOpenOK:         "connection.open-ok",
	ConnectionClose:          "connection.close",
	ConnectionCloseOK:        "connection.close-ok",
	ConnectionBlocked:        "connection.blocked",
	ConnectionUnblocked:      "connection.unblocked",
	ConnectionUpdateSecret:   "connection.update-secret",
	ConnectionUpdateSecretOK: "connection.update-secret-ok",
	ChannelOpen:              "channel.open",
	ChannelOpenOK:            "channel.open-ok",
	ChannelFlow:              "channel.flow",
	ChannelFlowOK:            "channel.flow-ok",
	ChannelClose:             "channel.close",
	ChannelCloseOK:           "channel.close-ok",
	AccessRequest:            "access.request",
	AccessRequestOK:          "access.request-ok",
	ExchangeDeclare:          "exchange.declare",
	ExchangeDeclareOK:        "exchange.declare-ok",
	ExchangeDelete:           "exchange.delete",
	ExchangeDeleteOK:         "exchange.delete-ok",
	ExchangeBind:             "exchange.bind",
	ExchangeBindOK:           "exchange.bind-ok",
	ExchangeUnbind:           "exchange.unbind",
	ExchangeUnbindOK:         "exchange.unbind-ok",
	QueueDeclare:             "queue.declare",
	QueueDeclareOK:           "queue.declare-ok",
	QueueBind:                "queue.bind",
	QueueBindOK:              "queue.bind-ok",
	QueuePurge:               "queue.purge",
	QueuePurgeOK:             "queue.purge-ok",
	QueueDelete:              "queue.delete",
	QueueDeleteOK:            "queue.delete-ok",
	QueueUnbind:              "queue.unbind",
	QueueUnbindOK:            "queue.unbind-ok",
	BasicQos:                 "basic.qos",
	BasicQosOK:               "basic.qos-ok",
	BasicConsume:             "basic.consume",
	BasicConsumeOK:           "basic.consume-ok",
	BasicCancel:              "basic.cancel",
	BasicCancelOK:            "basic.cancel-ok",
	BasicPublish:             "basic.publish",
	BasicReturn:              "basic.return",
	BasicDeliver:             "basic.deliver",
	BasicGet:                 "basic.get",
	BasicGetOK:               "basic.get-ok",
	BasicGetEmpty:            "basic.get-empty",
	BasicAck:                 "basic.ack",
	BasicReject:              "basic.reject",
	BasicRecoverAsync:        "basic.recover-async",
	BasicRecover:             "basic.recover",
	BasicRecoverOK:           "basic.recover-ok",
	BasicNack:                "basic.nack",
	ConfirmSelect:            "confirm.select",
	ConfirmSelectOK:          "confirm.select-ok",
	TxSelect:                 "tx.select",
	TxSelectOK:               "tx.select-ok",
	TxCommit:                 "tx.commit",
	TxCommitOK:               "tx.commit-ok",
	TxRollback:               "tx.rollback",
	TxRollbackOK:             "tx.rollback-ok",
}

// Class returns the class number.
func (m Method) Class() uint16 { return uint16(m >> 16) }

// Known reports whether the protocol has such a method.
func (m Method) Known() bool { return methodNames[m] != "" }

func (m Method) String() string {
	if m.Known() {
		return methodNames[m]
	}
	return fmt.Sprintf("method %d of class %d", uint16(m), m.Class())
}
