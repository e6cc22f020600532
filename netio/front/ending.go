package front

import (
	"errors"
	"io"
	"time"

	"github.com/lepusmq/lepus/engine/clock"
)

// A client whose publishes go unanswered sends them again, and so doubles them. Whatever
// ends a connection, or a part of it, therefore first waits a while for those answers.
const (
	// AnswerTime is how long that is, as a rule.
	AnswerTime = 5 * time.Second
	// StoppingTime is how long it is when the broker stops, which gives a connection a second in all.
	StoppingTime = 500 * time.Millisecond
	// ClosingTime is how long a client has to answer the broker's close, or to hang up after the answer to its own.
	ClosingTime = 10 * time.Second

	answerPoll = time.Millisecond
)

// An ending is the steps that wait for answers. No input is taken meanwhile.
type ending struct {
	timer clock.Timer
	due   int64
	steps []endingStep
	begun bool // to take its steps
}

type endingStep struct {
	isAnswered func() bool
	take       func()
}

// WhenAnswered calls then once isAnswered holds, or after that long, and after those that it was given
// before. That may be at once. If something else has the client [Client.Leave] first, it is never called.
func (c *Client) WhenAnswered(isAnswered func() bool, patience time.Duration, then func()) {
	e, due := c.ending, c.Shard.Now()+int64(patience)
	if e != nil && e.begun || c.Session == nil || e == nil && isAnswered() {
		then()
		return
	}
	if e == nil {
		e = &ending{due: due}
		c.ending, e.timer.Fire = e, c.tryEnding
		c.Shard.After(&e.timer, answerPoll)
	}
	e.due, e.steps = min(e.due, due), append(e.steps, endingStep{isAnswered, then})
}

// WhenConfirmed is [Client.WhenAnswered] for all the session's publishes.
func (c *Client) WhenConfirmed(patience time.Duration, then func()) {
	c.WhenAnswered(func() bool { return c.Session.IsConfirmed() }, patience, then)
}

func (c *Client) tryEnding() {
	e := c.ending
	for _, step := range e.steps {
		if c.Shard.Now() < e.due && !step.isAnswered() {
			c.Shard.After(&e.timer, answerPoll)
			return
		}
	}
	e.begun = true
	for _, step := range e.steps {
		step.take()
	}
	c.ending = nil
	c.Conn.Resume()
}

// IsEnding reports whether [Client.WhenAnswered] has something waiting.
func (c *Client) IsEnding() bool { return c.ending != nil }

func (c *Client) dropEnding() {
	if e := c.ending; e != nil && !e.begun {
		c.Shard.Stop(&e.timer)
		c.ending = nil
	}
}

// Lost logs that the socket has closed under a running connection. A plain
// hang-up is news only if the protocol has a farewell that clients send.
func (c *Client) Lost(cause error, farewell string) {
	if !errors.Is(cause, io.EOF) {
		c.Warn("connection lost", cause)
	} else if farewell != "" {
		c.Warn("connection lost", errors.New("the client closed its socket without "+farewell))
	}
}
