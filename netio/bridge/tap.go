package bridge

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
)

// tap returns the name of the durable queue that takes a source exchange's messages. RabbitMQ uses
// an exclusive one, which loses what it has whenever the connection breaks.
func (s *shovel) tap() string {
	return shortened(fmt.Sprintf("shovel: %s -> %s:%s:%s", s.from.Exchange, s.cluster, s.vhost, s.name), s.from.Key, string(s.queueArgs))
}

func (s *shovel) hasTap() bool { return s.fromExchange && s.acks == onConfirm }

func (s *shovel) openTap(b broker) (err error) {
	if s.hasTap() {
		s.queue, err = s.declareTap(b)
	} else {
		s.queue, err = b.declareQueue(meta.QueueSpec{Owner: meta.Operator})
	}
	if err != nil {
		return err
	}
	return b.change(meta.Bind{BindingSpec: meta.BindingSpec{Source: s.from.Exchange, Destination: s.queue, Key: s.from.Key}})
}

// declareTap has the source name the queue if it must: a user that was set up for RabbitMQ's shovel may be allowed no
// other. Such a queue serves for as long as it exists, whatever the user is allowed later.
func (s *shovel) declareTap(b broker) (string, error) {
	args := expiring(s.queueArgs.AppendWithout(nil, purposeArgument).With(purposeArgument, field.String("shovel")))
	s.link.noteArguments(args)
	given := s.givenNames()
	for _, name := range s.tapsAmong(given) {
		if _, err := b.inspectQueue(name); !isAbsent(err) {
			return name, err
		}
	}
	name, refusal := b.declareQueue(meta.QueueSpec{Name: s.tap(), Durable: true, Args: args})
	if !meta.Refused(refusal, meta.AccessRefused) {
		return name, refusal
	}
	if _, typed := args.Get("x-queue-type"); !typed { // RabbitMQ names no other type, which may be the default
		args = args.With("x-queue-type", field.String("classic"))
	}
	name, err := b.declareQueue(meta.QueueSpec{Durable: true, Args: args})
	if err != nil {
		return "", fmt.Errorf("%w; and without a name: %w", refusal, err)
	}
	// It gets no binding, and so no message, until its name is safe.
	given[s.tapAt(b.state().endpoint)] = name
	if err := s.bookmark.engine.Change(meta.SetBookmark(s.givenNamesKey(), given)); err != nil {
		return "", errors.Join(fmt.Errorf("keep the name of its queue: %w", err), b.deleteQueue(name))
	}
	return name, nil
}

// isAbsent tells a queue that does not exist from one whose node is down, which has the same code. The
// midst of the text has users' names. With a text that it does not know, a link waits and leaves nothing behind.
func isAbsent(err error) bool {
	e, refused := errors.AsType[*meta.Error](err)
	if !refused || e.Refusal != meta.NotFound {
		return false
	}
	// The second wording is LavinMQ's, which has all its queues on one node.
	text := strings.TrimPrefix(e.Text, "NOT_FOUND - ")
	return strings.HasPrefix(text, "no queue '") || strings.HasPrefix(text, "Queue '") && strings.HasSuffix(text, "' doesn't exists")
}

func isDown(err error) bool { return meta.Refused(err, meta.NotFound) && !isAbsent(err) }

func (s *shovel) givenNamesKey() string { return idOf(string(s.kind), s.vhost, s.name) + " queues" }

// givenNames returns the names that sources have given to the taps of this shovel and its earlier definitions, by
// [shovel.tapAt]. Its URIs may lead to nodes of one cluster, or to separate brokers.
func (s *shovel) givenNames() map[string]string {
	names := map[string]string{}
	if engine := s.bookmark.engine; engine != nil {
		engine.State.Bookmark(s.givenNamesKey(), &names)
	}
	return names
}

func (s *shovel) tapAt(at *endpoint) string { return idOf(s.tap()) + idOf(at.address, at.vhost) }

// tapsAmong returns those of the given names that stand for [shovel.tap].
func (s *shovel) tapsAmong(given map[string]string) (names []string) {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if strings.HasPrefix(key, idOf(s.tap())) {
			names = append(names, given[key])
		}
	}
	return names
}

// clearTap forgets a name only with its queue. A shovel that was changed may yet find that by another address.
func (s *shovel) clearTap(open func(use func(broker) error) error, replaced bool) error {
	given := s.givenNames()
	names := s.tapsAmong(given)
	return open(func(b broker) error {
		for _, name := range names {
			if err := deleteOwnQueue(b, name, replaced); err != nil {
				return err
			}
		}
		if key := s.tapAt(b.state().endpoint); given[key] != "" {
			delete(given, key)
			_ = s.bookmark.engine.Change(meta.SetBookmark(s.givenNamesKey(), given)) // a name too many does no harm
		}
		// RabbitMQ refuses even a look at a name that the user may not declare.
		if err := deleteOwnQueue(b, s.tap(), replaced); len(names) == 0 || !meta.Refused(err, meta.AccessRefused) {
			return err
		}
		return nil
	})
}
