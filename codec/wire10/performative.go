package wire10

// The modes in which a link's sender settles.
const (
	SendUnsettled = iota
	SendSettled
	SendMixed
)

// SettleSecond is the mode in which a receiver settles only after the sender has.
const SettleSecond = 1

// An Attach opens one end of a link.
type Attach struct {
	Name                  []byte
	Handle                uint32
	IsReceiver            bool
	SendMode, ReceiveMode uint32
	Source, Target        Value
	// Recovers says that it brings the state of deliveries from an earlier attachment.
	Recovers       bool
	DeliveryCount  uint32
	MaxMessageSize uint64 // zero for no limit
	Properties     Value
}

// Decode reads the fields of an attach.
func (a *Attach) Decode(f *Fields) error {
	a.Name, a.Handle, a.IsReceiver, a.SendMode, a.ReceiveMode = f.Of(String).Data, f.Uint(), f.Bool(), f.Or(SendMixed), f.Or(0)
	a.Source, a.Target = f.Of(Described), f.Of(Described)
	unsettled, _, _ := f.Of(Map).contents()
	a.Recovers, a.DeliveryCount = f.Bool() || unsettled > 0, f.Or(0)
	a.MaxMessageSize, _ = f.Of(Ulong).Unsigned()
	f.Skip(2)
	if a.Properties = f.Of(Map); a.SendMode > SendMixed || a.ReceiveMode > SettleSecond {
		f.fail("follows an unknown settle mode")
	}
	return f.Err
}

// Attach appends a frame.
func (w *Writer) Attach(channel uint16, a *Attach) {
	frame := w.OpenFrame(channel, AttachFrame)
	w.Bytes(String, a.Name).Uint(a.Handle).Bool(a.IsReceiver).Number(Ubyte, int64(a.SendMode)).Number(Ubyte, int64(a.ReceiveMode))
	w.Value(a.Source).Value(a.Target).Null().Null().OptionalUint(a.DeliveryCount, !a.IsReceiver)
	if a.MaxMessageSize > 0 {
		w.Number(Ulong, int64(a.MaxMessageSize))
	} else {
		w.Null()
	}
	w.Null().Null().Value(a.Properties).CloseFrame(frame, 0)
}

// A Flow gives the state of a session and, if it has a handle, of a link.
type Flow struct {
	NextIncomingID, IncomingWindow, NextOutgoingID, OutgoingWindow uint32
	Handle, DeliveryCount, Credit, Available                       uint32
	HasHandle, HasAvailable, Drain, Echo                           bool
}

// Decode reads the fields of a flow. A peer that has yet to hear of the first transfer-id and
// delivery-count leaves them out, and they are then zero, which is where lepus starts them.
func (l *Flow) Decode(f *Fields) error {
	l.NextIncomingID, l.IncomingWindow, l.NextOutgoingID, l.OutgoingWindow = f.Or(0), f.Uint(), f.Uint(), f.Uint()
	l.Handle, l.HasHandle = f.Optional()
	l.DeliveryCount, l.Credit = f.Or(0), f.Or(0)
	l.Available, l.HasAvailable = f.Optional()
	l.Drain, l.Echo = f.Bool(), f.Bool()
	return f.Err
}

// Flow appends a frame.
func (w *Writer) Flow(channel uint16, l *Flow) {
	frame := w.OpenFrame(channel, FlowFrame)
	w.Uint(l.NextIncomingID).Uint(l.IncomingWindow).Uint(l.NextOutgoingID).Uint(l.OutgoingWindow)
	w.OptionalUint(l.Handle, l.HasHandle).OptionalUint(l.DeliveryCount, l.HasHandle).OptionalUint(l.Credit, l.HasHandle)
	w.OptionalUint(l.Available, l.HasAvailable).Bool(l.Drain).Bool(l.Echo).CloseFrame(frame, 0)
}

// A Transfer carries a message, or part of one.
type Transfer struct {
	Tag                           []byte
	Handle, ID, Format            uint32
	HasID, Settled, More, Aborted bool
	SettlesSecond                 bool
}

// Decode reads the fields of a transfer.
func (t *Transfer) Decode(f *Fields) error {
	t.Handle = f.Uint()
	t.ID, t.HasID = f.Optional()
	t.Tag, t.Format, t.Settled, t.More = f.Binary(), f.Or(0), f.Bool(), f.Bool()
	if t.SettlesSecond, t.Aborted = false, false; f.more() {
		t.SettlesSecond = f.Or(0) == SettleSecond
		f.Skip(2)
		t.Aborted = f.Bool()
	}
	return f.Err
}

// TransferOverhead is the size of a frame from [AppendTransfer], less its payload.
const TransferOverhead = 33

// AppendTransfer appends what precedes a payload of that size. The delivery's id is also its tag.
// Every field has a fixed size, so that a sender knows beforehand how much fits a frame.
func AppendTransfer(b []byte, channel uint16, handle, id uint32, settled, more bool, payloadSize int) []byte {
	at := len(b)
	b = append(b, "size\x02\x00ch\x00\x53\x14\xc0\x14\x06\x70hndl\x70 id \xa0\x04 tag\x43\x42\x42"...)
	frame := b[at:][:TransferOverhead]
	be.PutUint32(frame, uint32(TransferOverhead+payloadSize))
	be.PutUint16(frame[6:], channel)
	be.PutUint32(frame[15:], handle)
	be.PutUint32(frame[20:], id)
	be.PutUint32(frame[26:], id)
	if settled {
		frame[31] = codeTrue
	}
	if more {
		frame[32] = codeTrue
	}
	return b
}

// A Disposition gives the state of a range of deliveries.
type Disposition struct {
	// State is not checked inside.
	State               Value
	First, Last         uint32
	IsReceiver, Settled bool
}

// Decode reads the fields of a disposition.
func (d *Disposition) Decode(f *Fields) error {
	d.IsReceiver, d.First = f.Bool(), f.Uint()
	d.Last, d.Settled, d.State = f.Or(d.First), f.Bool(), f.next()
	return f.Err
}

// Disposition appends a frame.
func (w *Writer) Disposition(channel uint16, d *Disposition) {
	frame := w.OpenFrame(channel, DispositionFrame)
	w.Bool(d.IsReceiver).Uint(d.First).OptionalUint(d.Last, d.Last != d.First).Bool(d.Settled).Value(d.State).CloseFrame(frame, 0)
}

func stateOf(d Descriptor) Value {
	return Value{[]byte{codeSmallUlong, byte(d), codeList0}, codeDescribed ^ codeNull}
}

// The outcomes that have no fields.
var (
	AcceptedState = stateOf(Accepted)
	RejectedState = stateOf(Rejected)
	ReleasedState = stateOf(Released)
)

// A Terminus is the source or the target of a link.
type Terminus struct {
	Address, Capabilities Value
	// These are a source's.
	Filter, DefaultOutcome, Outcomes Value
	Kind                             Descriptor // zero for none
	Durable, Dynamic                 bool
}

// Decode reads a terminus. Of any other kind than a source or a target it tells only that.
func (t *Terminus) Decode(v Value) error {
	var f Fields
	f.Open(v)
	if *t = (Terminus{Kind: f.Descriptor}); t.Kind != Source && t.Kind != Target {
		return f.Err
	}
	t.Address, t.Durable = f.Of(String), f.Or(0) != 0
	f.Skip(2)
	t.Dynamic = f.Bool()
	if f.Skip(1); t.Kind == Source {
		f.Skip(1)
		t.Filter, t.DefaultOutcome, t.Outcomes = f.Of(Map), f.Of(Described), f.Any()
	}
	t.Capabilities = f.Any()
	return f.Err
}

// Terminus appends one. If it is dynamic, it says that its node ends with the link.
func (w *Writer) Terminus(t *Terminus) *Writer {
	list := w.Composite(t.Kind)
	if w.Value(t.Address).OptionalUint(1, t.Durable); t.Dynamic {
		properties := w.Symbol("link-detach").Uint(0).Bool(true).Open(Map)
		w.Symbol("lifetime-policy").Value(stateOf(DeleteOnClose)).Symbol("supported-dist-modes").Symbols("move").Close(properties)
	} else {
		w.Null().Null().Null().Null()
	}
	if t.Kind == Source {
		w.Null().Value(t.Filter).Value(t.DefaultOutcome).Value(t.Outcomes)
	}
	return w.Value(t.Capabilities).Close(list)
}
