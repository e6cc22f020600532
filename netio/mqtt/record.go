package mqtt

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// A record is a session as the metadata keeps it, in JSON.
type record struct {
	Expiry uint32 `json:"expiry"`
	// Left is when its connection ended, in Unix nanoseconds, or zero if that has not.
	Left int64 `json:"left,omitempty"`
	// Node is the one that had that connection, in a cluster.
	Node     link.NodeID       `json:"node,omitempty"`
	Will     *will             `json:"will,omitempty"`
	Shared   []shared          `json:"shared,omitempty"`
	Received []uint16          `json:"received,omitempty"`
	Unsure   map[uint16]uint64 `json:"unsure,omitempty"`
	Sent     []sent            `json:"sent,omitempty"`
	Had      []uint64          `json:"had,omitempty"`

	queues []string
}

type shared struct {
	Filter            string `json:"filter"`
	QoS               uint8  `json:"qos"`
	ID                uint32 `json:"id,omitempty"`
	RetainAsPublished bool   `json:"retain_as_published,omitempty"`
}

// readRecord returns nil if the client has none.
func readRecord(v *meta.VHost, id string) (*record, error) {
	client := v.Client(id)
	if client == nil {
		return nil, nil
	}
	r := &record{queues: client.Queues}
	if err := json.Unmarshal(client.State, r); err != nil {
		return nil, fmt.Errorf("the session of client '%s': %w", id, err)
	}
	return r, nil
}

// command returns the one that writes the record.
func (r *record) command(key clientKey, mostSessions int) meta.Client {
	state, _ := json.Marshal(r) // it has only numbers, text and bytes
	marks := slices.Collect(maps.Values(r.Unsure))
	if r.Will != nil && r.Will.Nonce != 0 {
		marks = append(marks, r.Will.Nonce)
	}
	return meta.Client{VHost: key.vhost, ID: key.id, Queues: r.queues, Marks: marks, State: state, Most: mostSessions}
}

func (r *record) after(seconds uint32) int64 {
	if seconds == never {
		return math.MaxInt64
	}
	return r.Left + int64(seconds)*int64(time.Second)
}

// due returns when the session, whose client has left, next needs a review.
func (r *record) due() int64 {
	if r.Will != nil {
		return r.after(min(r.Will.Delay, r.Expiry))
	}
	return r.after(r.Expiry)
}

// review does what is due for a session that has no connection, or else ends it at once. It gives then what is left of it.
func (st *station) review(se *shard.Session, key clientKey, end bool, then func(*record, error)) {
	r, err := readRecord(se.VHost(), key.id)
	if r == nil {
		then(nil, err)
		return
	}
	now, changed := st.shard.Now(), r.Left == 0
	if changed {
		r.Left = now // the broker has crashed under its connection
	}
	conclude := func() {
		switch done := func(_ meta.Effects, err error) { then(r, err) }; {
		case end || r.Will == nil && r.due() <= now:
			r = nil
			se.Issue(meta.DeleteClient{VHost: key.vhost, ID: key.id}, done)
		case changed:
			se.Issue(r.command(key, st.mostSessions), done)
		default:
			then(r, nil)
		}
	}
	if w := r.Will; w != nil && (end || r.due() <= now) {
		r.Will, changed = nil, true
		st.repeatWill(se, w, conclude)
	} else {
		conclude()
	}
}
