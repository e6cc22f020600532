package front

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lepusmq/lepus/netio/access"
)

const (
	// A connection keeps its answers until a user or a permission changes, and for
	// at most answerTime, after which a back end elsewhere may answer otherwise.
	answerTime  = time.Minute
	mostAnswers = 256
)

// ErrAsking ends a frame that has had no effect yet, and will be given again when an answer has come.
var ErrAsking = errors.New("a back end is being asked")

// permits are the answers that a connection has had. A refusal stays only until it
// has been given, since its cause may be a back end that was down for a moment.
type permits struct {
	answers map[access.Question]error
	version uint64 // of the broker's permissions
	until   int64
	// round changes whenever the answers are dropped.
	round uint64

	asking context.CancelFunc // set while a back end is being asked
}

// IsAsking reports whether a frame has met [ErrAsking], and the answer has yet to come.
func (c *Client) IsAsking() bool { return c.permits.asking != nil }

// refresh drops answers that may be out of date.
func (c *Client) refresh() {
	p := &c.permits
	if version := c.Shard.State().AccessVersion(); version != p.version || p.round == 0 || c.Shard.Now() > p.until {
		p.answers, p.version, p.until = nil, version, c.Shard.Now()+int64(answerTime)
		p.round++
	}
}

// Permit returns the first refusal among the answers, or ErrAsking.
func (c *Client) Permit(questions ...access.Question) error {
	p := &c.permits
	c.refresh()
	for _, q := range questions {
		answer, known := p.answers[q]
		switch {
		case known:
		case c.User.IsMoot(q):
		case c.User.IsPrompt(q):
			answer = c.User.Check(context.Background(), q)
			p.makeRoom()
			p.answers[q] = answer
		default:
			c.askAll(slices.Clone(questions))
			return ErrAsking
		}
		if answer != nil {
			delete(p.answers, q)
			return answer
		}
	}
	return nil
}

func (p *permits) makeRoom() {
	if p.answers == nil || len(p.answers) >= mostAnswers {
		p.answers = map[access.Question]error{}
	}
}

// askAll gets the missing answers. It makes room first, so that all are there when the frame comes again.
func (c *Client) askAll(questions []access.Question) {
	p, user, version := &c.permits, c.User, c.permits.version
	p.makeRoom()
	// What is moot gets no answer to keep: the exchange may yet be declared as a topic exchange.
	questions = slices.DeleteFunc(questions, func(q access.Question) bool {
		answer, known := p.answers[q]
		return known && answer == nil || user.IsMoot(q)
	})
	answers := map[access.Question]error{}
	c.AskElsewhere(func(ctx context.Context) {
		for _, q := range questions {
			if answers[q] = user.Check(ctx, q); answers[q] != nil {
				return
			}
		}
	}, func() {
		if c.refresh(); p.version != version && user.IsOwn() {
			return // they may be from before a revocation
		}
		if p.answers == nil {
			p.answers = answers
		} else {
			maps.Copy(p.answers, answers)
		}
	})
}

// AskElsewhere pauses the connection's input while ask runs on a goroutine, and then
// calls then on the loop, unless the client has left.
func (c *Client) AskElsewhere(ask func(context.Context), then func()) {
	ctx, cancel := context.WithCancel(context.Background())
	c.permits.asking = cancel
	go func() {
		defer cancel()
		ask(ctx)
		c.Shard.Post(func() {
			if c.permits.asking = nil; !c.left {
				then()
			}
			c.Conn.Resume()
		})
	}()
}
