package amqp091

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

// errAsking ends a method that has had no effect yet, and will be given again when an answer has come.
var errAsking = errors.New("a back end is being asked")

// permits are the answers that a connection has had.
type permits struct {
	answers map[access.Question]error
	version uint64 // of the broker's permissions
	until   int64
	// round changes whenever the answers are dropped.
	round uint64

	asking context.CancelFunc // set while a back end is being asked
}

// refresh drops answers that may be out of date.
func (c *connection) refresh() {
	p := &c.permits
	if version := c.shard.State().AccessVersion(); version != p.version || p.round == 0 || c.shard.Now() > p.until {
		p.answers, p.version, p.until = nil, version, c.shard.Now()+int64(answerTime)
		p.round++
	}
}

// permit returns the first refusal among the answers, or errAsking.
func (c *connection) permit(questions ...access.Question) error {
	p := &c.permits
	c.refresh()
	for _, q := range questions {
		answer, known := p.answers[q]
		switch {
		case known:
		case c.user.IsMoot(q):
		case c.user.IsPrompt():
			answer = c.user.Check(context.Background(), q)
			p.note(q, answer, 1)
		default:
			c.askAll(slices.Clone(questions))
			return errAsking
		}
		if answer != nil {
			return answer
		}
	}
	return nil
}

// note keeps an answer, which is the first of that many that must be kept together.
func (p *permits) note(q access.Question, answer error, together int) {
	if p.answers == nil || together > 0 && len(p.answers)+together > mostAnswers {
		p.answers = map[access.Question]error{}
	}
	p.answers[q] = answer
}

func (c *connection) askAll(questions []access.Question) {
	user, answers, known := c.user, make([]error, 0, len(questions)), maps.Clone(c.permits.answers)
	c.askElsewhere(func(ctx context.Context) {
		for _, q := range questions {
			answer, ok := known[q]
			if !ok {
				answer = user.Check(ctx, q)
			}
			if answers = append(answers, answer); answer != nil {
				return
			}
		}
	}, func() {
		c.refresh()
		together := len(answers)
		for i, answer := range answers {
			c.permits.note(questions[i], answer, together)
			together = 0
		}
	})
}

// askElsewhere pauses the connection's input while ask runs on a goroutine, and then calls then on the loop.
func (c *connection) askElsewhere(ask func(context.Context), then func()) {
	ctx, cancel := context.WithCancel(context.Background())
	c.permits.asking = cancel
	go func() {
		defer cancel()
		ask(ctx)
		c.shard.Post(func() {
			if c.permits.asking = nil; c.phase < awaitingCloseOK {
				then()
			}
			c.conn.Resume()
		})
	}()
}
