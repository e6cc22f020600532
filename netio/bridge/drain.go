package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/message"
)

// A Transfer is the emptying of a queue into one of the same name on another broker. Both exist.
type Transfer struct {
	// From and To are URIs with a host, as those of a shovel.
	From, To string
	Queue    string
	// Name is what the brokers' operators see the connections as.
	Name string
	// Moved, if set, is told how many messages the source has been allowed to forget, as that grows.
	Moved func(total int64)
}

// Drain moves as many messages as the queue has, under on-confirm, or until it is empty. It tries
// once. If the context ends first, it waits a moment for its confirms, and returns that error.
func (t Transfer) Drain(ctx context.Context) error {
	text := field.String
	k := &keys{table: field.Table{}.With("src-uri", text(t.From)).With("dest-uri", text(t.To)).With("src-queue", text(t.Queue)).
		With("dest-queue", text(t.Queue)).With("src-delete-after", text("queue-length")).With("reconnect-delay", field.Int(0))}
	d := readShovel(k, &shovel{kind: DynamicShovel}, true)
	if err := k.done(); err != nil {
		return err
	}
	l := &link{course: d.course, log: slog.New(slog.DiscardHandler), moved: t.Moved}
	l.open = func(line *line, _ *side) (end, error) {
		if line.endpoint.isLocal() {
			return nil, errors.New("the URI has no host")
		}
		return openRemote(line, t.Name, message.MaxSize)
	}
	switch err := l.run(ctx); {
	case errors.Is(err, errFinished):
		return nil
	case err == nil:
		return fmt.Errorf("it was interrupted: %w", ctx.Err())
	default:
		return err
	}
}
