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
			p.makeRoom()
			p.answers[q] = answer
		default:
			c.askAll(slices.Clone(questions))
			return errAsking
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

// askAll gets the missing answers. It makes room first, so that all are there when the method comes again.
func (c *connection) askAll(questions []access.Question) {
	p, user, version := &c.permits, c.user, c.permits.version
	p.makeRoom()
	// What is moot gets no answer to keep: the exchange may yet be declared as a topic exchange.
	questions = slices.DeleteFunc(questions, func(q access.Question) bool {
		answer, known := p.answers[q]
		return known && answer == nil || user.IsMoot(q)
	})
	answers := map[access.Question]error{}
	c.askElsewhere(func(ctx context.Context) {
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
