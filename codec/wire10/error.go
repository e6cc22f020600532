package wire10

import "strings"

// The error conditions that lepus gives.
const (
	InternalError         = "amqp:internal-error"
	NotFound              = "amqp:not-found"
	UnauthorizedAccess    = "amqp:unauthorized-access"
	DecodeError           = "amqp:decode-error"
	ResourceLimitExceeded = "amqp:resource-limit-exceeded"
	NotAllowed            = "amqp:not-allowed"
	InvalidField          = "amqp:invalid-field"
	NotImplemented        = "amqp:not-implemented"
	ResourceLocked        = "amqp:resource-locked"
	PreconditionFailed    = "amqp:precondition-failed"
	ResourceDeleted       = "amqp:resource-deleted"
	IllegalState          = "amqp:illegal-state"
	FrameSizeTooSmall     = "amqp:frame-size-too-small"
	ConnectionForced      = "amqp:connection:forced"
	FramingError          = "amqp:connection:framing-error"
	WindowViolation       = "amqp:session:window-violation"
	HandleInUse           = "amqp:session:handle-in-use"
	UnattachedHandle      = "amqp:session:unattached-handle"
	TransferLimitExceeded = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   = "amqp:link:message-size-exceeded"
)

// mostDescriptionBytes lets an error fit the smallest frame that a peer may ask for.
const mostDescriptionBytes = 350

// An Error is why a delivery, a link, a session or a connection ends.
type Error struct {
	Condition, Description string
	// DeliveryTag names the delivery at fault, where no disposition can.
	DeliveryTag []byte
}

func (e *Error) Error() string { return e.Condition + ": " + e.Description }

// Error appends an error, or null for nil.
func (w *Writer) Error(e *Error) *Writer {
	if e == nil {
		return w.Null()
	}
	list := w.Composite(ErrorList)
	w.Symbol(e.Condition).String(strings.ToValidUTF8(e.Description[:min(len(e.Description), mostDescriptionBytes)], "?"))
	if e.DeliveryTag != nil {
		info := w.Open(Map)
		w.Symbol("delivery-tag").Bytes(Binary, e.DeliveryTag).Close(info)
	}
	return w.Close(list)
}

// Failure returns the error that the next field is, or nil.
func (f *Fields) Failure() *Error {
	var e Fields
	if e.Open(f.Any()); e.Descriptor != ErrorList {
		return nil
	}
	return &Error{Condition: string(e.Of(Symbol).Data), Description: string(e.Of(String).Data)}
}
