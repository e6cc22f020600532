package shard

import "github.com/lepusmq/lepus/codec/field"

// A SessionInfo is a session of AMQP 1.0 at one moment.
type SessionInfo struct {
	HandleMax, NextIncomingID, IncomingWindow, NextOutgoingID uint32
	RemoteIncomingWindow, RemoteOutgoingWindow                uint32
	Links                                                     []LinkInfo
}

// A LinkInfo is one of its links.
type LinkInfo struct {
	Handle, DeliveryCount, Credit uint32
	Name, Address, SettleMode     string
	MaxMessageSize                int // zero for no limit
	Unconfirmed                   int
	// Outgoing says that the broker sends on it. The rest is only of such a link.
	Outgoing bool
	Queue    string
	Filters  []field.Table
}
