package mqtt

import "fmt"

// A Reason is one of MQTT 5's reason codes.
type Reason uint8

// The reasons that the broker gives or acts on. In a SUBACK, 0 to 2 are the QoS that is granted.
const (
	Success                Reason = 0x00
	NoMatchingSubscribers  Reason = 0x10
	NoSubscriptionExisted  Reason = 0x11
	UnspecifiedError       Reason = 0x80
	MalformedPacket        Reason = 0x81
	ProtocolError          Reason = 0x82
	ImplementationSpecific Reason = 0x83
	UnsupportedVersion     Reason = 0x84
	ClientIDNotValid       Reason = 0x85
	BadCredentials         Reason = 0x86
	NotAuthorized          Reason = 0x87
	ServerShuttingDown     Reason = 0x8b
	BadAuthMethod          Reason = 0x8c
	KeepAliveTimeout       Reason = 0x8d
	SessionTakenOver       Reason = 0x8e
	TopicFilterInvalid     Reason = 0x8f
	TopicNameInvalid       Reason = 0x90
	PacketIDNotFound       Reason = 0x92
	TopicAliasInvalid      Reason = 0x94
	PacketTooLarge         Reason = 0x95
	QuotaExceeded          Reason = 0x97
	AdministrativeAction   Reason = 0x98
)

// Failed reports whether the reason is one of failure.
func (r Reason) Failed() bool { return r >= UnspecifiedError }

// returnCode returns what a CONNACK before version 5 has in the reason's place.
func (r Reason) returnCode() byte {
	switch r {
	case Success:
		return 0
	case UnsupportedVersion:
		return 1
	case ClientIDNotValid:
		return 2
	case BadCredentials:
		return 4
	case NotAuthorized, QuotaExceeded:
		return 5
	default:
		return 3 // the server is unavailable
	}
}

// An Error is why a packet is refused or a connection ends.
type Error struct {
	Reason Reason
	Text   string
}

func (e *Error) Error() string { return e.Text }

// Errorf returns an [*Error].
func Errorf(reason Reason, format string, args ...any) error {
	return &Error{reason, fmt.Sprintf(format, args...)}
}
