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
	s.link.expiry = expiryOf(args)
	given := s.givenNames()
	for _, name := range slices.Sorted(maps.Values(given)) {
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
	at := b.state().endpoint
	given[at.address+"/"+at.vhost] = name
	if err := s.bookmark.engine.Change(meta.SetBookmark(s.givenNamesKey(), given)); err != nil {
		return "", errors.Join(fmt.Errorf("keep the name of its queue: %w", err), b.deleteQueue(name))
	}
	return name, nil
}

// isAbsent tells a queue that does not exist from one whose node is down, which has the same code.
func isAbsent(err error) bool {
	return meta.Refused(err, meta.NotFound) && strings.Contains(err.Error(), "no queue")
}

func (s *shovel) givenNamesKey() string { return s.bookmark.name + " queues" }

// givenNames returns the names that sources have given to the tap, by where each was declared.
// The shovel's URIs may lead to nodes of one cluster, or to separate brokers.
func (s *shovel) givenNames() map[string]string {
	names := map[string]string{}
	if engine := s.bookmark.engine; engine != nil {
		engine.State.Bookmark(s.givenNamesKey(), &names)
	}
	return names
}

func (s *shovel) clearTap(open func(use func(broker) error) error, replaced bool) error {
	err := open(func(b broker) (err error) {
		for _, name := range s.givenNames() {
			err = errors.Join(err, deleteOwnQueue(b, name, replaced))
		}
		return errors.Join(err, deleteOwnQueue(b, s.tap(), replaced))
	})
	if !errors.Is(err, errInUse) {
		removeBookmark(s.bookmark.engine, s.givenNamesKey())
	}
	return err
}
