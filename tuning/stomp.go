package tuning

import "time"

// STOMP is the settings of that protocol, over TCP and over WebSocket.
type STOMP struct {
	DefaultUser, DefaultPass string
	DefaultVHost             string
	TopicExchange            string
	ImplicitConnect          bool
	NackRequeues             bool
	CertLogin                bool
	HideServerInfo           bool
	MaxFrameBytes            int
	LoginTimeout             time.Duration
}

func (s *STOMP) rows() []setting {
	return []setting{
		{key: "stomp.default_user", preset: "guest", form: shortString(&s.DefaultUser), meaning: "The user of a STOMP client that gives none."},
		{key: "stomp.default_pass", preset: "guest", form: password(&s.DefaultPass), meaning: "That user's password."},
		{key: "stomp.default_vhost", preset: "/", form: shortString(&s.DefaultVHost), meaning: "The virtual host of a client that names none."},
		{key: "stomp.default_topic_exchange", preset: "amq.topic", form: shortString(&s.TopicExchange), meaning: "The exchange behind `/topic`."},
		{key: "stomp.implicit_connect", preset: "false", form: boolean(&s.ImplicitConnect),
			meaning: "Whether a client may leave out `CONNECT`, except over WebSocket."},
		{key: "stomp.default_nack_requeue", preset: "true", form: boolean(&s.NackRequeues), meaning: "Whether a `NACK` without a `requeue` header requeues."},
		{key: "stomp.ssl_cert_login", preset: "false", form: boolean(&s.CertLogin),
			meaning: "Whether a client that gives no login is the user that its certificate names."},
		{key: "stomp.hide_server_info", preset: "false", form: boolean(&s.HideServerInfo), meaning: "Whether `CONNECTED` leaves out its `server` header."},
		{key: "stomp.max_frame_size", preset: "4194304", form: byteSize(&s.MaxFrameBytes, 1, 512<<20), meaning: "The largest frame from a client."},
		{key: "stomp.login_timeout", preset: "10000", form: duration(&s.LoginTimeout, time.Millisecond, "milliseconds", 1, maxInt32),
			meaning: "How long a new connection may take to log in."},
	}
}
