package tuning

import (
	"math"
	"time"
)

// MQTT is the settings of that protocol, over TCP and over WebSocket.
type MQTT struct {
	VHost, Exchange          string
	AllowAnonymous           bool
	IgnoreColons             bool
	CertLogin                bool
	CertClientID             CertName // with no From, any identifier will do
	DisconnectOnUnauthorized bool
	LoginTimeout             time.Duration

	MaxConnectBytes, MaxPacketBytes int
	Prefetch, TopicAliases          int
	MailboxLimit                    int // 0 means none
	Sparkplug                       bool

	DurableQueueType  string // "classic" or "quorum"
	MaxSessionExpiry  int    // seconds; the largest of 32 bits means none
	MostSessions      int    // 0 leaves it to the memory watermark
	MostRetained      int    // 0 means no limit
	MostRetainedBytes int64  // 0 leaves it to the memory watermark
}

// A CertName says which part of a certificate is a name, as the settings of ssl_cert_login_from do.
type CertName struct {
	From, SANType string
	SANIndex      int
}

func (m *MQTT) rows() []setting {
	const largestPacket = 1<<28 + 4
	return []setting{
		{key: "mqtt.vhost", preset: "/", form: shortString(&m.VHost), meaning: "The virtual host of an [MQTT](mqtt.md) client for which nothing else names one."},
		{key: "mqtt.exchange", preset: "amq.topic", form: shortString(&m.Exchange), meaning: "The topic exchange that its messages go through."},
		{key: "mqtt.allow_anonymous", preset: "true", form: boolean(&m.AllowAnonymous), meaning: "Whether a client that gives no credentials is `anonymous_login_user`."},
		{key: "mqtt.ignore_colons_in_username", preset: "false", form: boolean(&m.IgnoreColons), meaning: "Whether `vhost:name` is taken whole as a user's name."},
		{key: "mqtt.ssl_cert_login", preset: "false", form: boolean(&m.CertLogin),
			meaning: "Whether a client that gives no credentials is the user that its certificate names."},
		{key: "mqtt.ssl_cert_client_id_from", form: word(&m.CertClientID.From, "distinguished_name", "subject_alternative_name"),
			meaning: "The part of a client's certificate that its client identifier must equal."},
		{key: "mqtt.ssl_cert_login_san_type", preset: "dns", form: sanType(&m.CertClientID.SANType), meaning: "Which kind of alternative name."},
		{key: "mqtt.ssl_cert_login_san_index", preset: "0", form: integer(&m.CertClientID.SANIndex, 0, 65535), meaning: "Which name of that kind, from 0."},
		{key: "mqtt.disconnect_on_unauthorized", preset: "true", form: boolean(&m.DisconnectOnUnauthorized),
			meaning: "Whether a publish or a subscription that is not permitted ends the connection."},
		{key: "mqtt.login_timeout", preset: "10000", form: duration(&m.LoginTimeout, time.Millisecond, "milliseconds", 1, maxInt32),
			meaning: "How long a new connection may take to log in."},
		{key: "mqtt.max_packet_size_unauthenticated", preset: "65536", form: byteSize(&m.MaxConnectBytes, 1, 256<<10), meaning: "The largest `CONNECT`."},
		{key: "mqtt.max_packet_size_authenticated", preset: "16777216", form: byteSize(&m.MaxPacketBytes, 1, largestPacket), meaning: "The largest packet after it."},
		{key: "mqtt.prefetch", preset: "128", form: integer(&m.Prefetch, 1, 65535), meaning: "The most deliveries of QoS 1 and 2 that a client may have unacknowledged."},
		{key: "mqtt.topic_alias_maximum", preset: "16", form: integer(&m.TopicAliases, 0, 65535), meaning: "The most topic aliases on a connection, each way."},
		{key: "mqtt.mailbox_soft_limit", preset: "1000000", form: integer(&m.MailboxLimit, 0, maxInt32),
			meaning: "How many messages may wait for a subscriber of QoS 0 whose session is not kept, before the oldest are dropped; 0 drops none."},
		{key: "mqtt.sparkplug", preset: "false", form: boolean(&m.Sparkplug), meaning: "Whether `spBv1.0` in a topic is `spBv1___0` in a routing key."},
		{key: "mqtt.durable_queue_type", preset: "classic", form: word(&m.DurableQueueType, "classic", "quorum"), meaning: "The type of the queues that keep messages of QoS 1 and 2."},
		{key: "mqtt.max_session_expiry_interval_seconds", preset: "86400", form: integer(&m.MaxSessionExpiry, 0, math.MaxUint32).orAlias("infinity", "4294967295"),
			meaning: "How long a session may outlast its connection. The largest value, or `infinity`, is for ever."},
		{key: "mqtt.max_sessions", preset: "auto", form: integer(&m.MostSessions, 1, maxInt32).orZero("auto"),
			meaning: "The most sessions that a virtual host keeps; `auto` is one for each 16 KiB of the memory watermark."},
		{key: "mqtt.retained_message_store.max_messages", preset: "infinity", form: integer(&m.MostRetained, 1, maxInt32).orZero("infinity"),
			meaning: "The most retained messages in a virtual host."},
		{key: "mqtt.retained_message_store.max_size_bytes", preset: "auto", form: information(&m.MostRetainedBytes, 1).orZero("auto"),
			meaning: "The most memory for them; `auto` is a sixteenth of the memory watermark."},
	}
}
