package lepus

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"

	"github.com/lepusmq/lepus/codec/conf"
	"github.com/lepusmq/lepus/tuning"
)

// Config says how to start a broker. The zero value listens on port 5672 with
// the default settings and keeps nothing once it is closed.
type Config struct {
	// File is the path of a rabbitmq.conf, or empty for none.
	File string
	// DataDir is created if need be, and locked while the broker runs. If it
	// is empty, the broker uses a temporary one, which Close removes.
	DataDir string
	// Settings has the keys of rabbitmq.conf and wins over File. Its values
	// are literal: quotes, # and $(NAME) mean nothing in them.
	Settings map[string]string
	// Logger receives the broker's log, less what log.console.level rules out
	// if that is set. If it is nil, the log goes to standard error as text.
	Logger *slog.Logger
}

func (c Config) settings() (tuning.Settings, error) {
	file, err := c.readFile()
	if err != nil {
		return tuning.Settings{}, err
	}
	var overrides []tuning.Assignment
	for _, key := range slices.Sorted(maps.Keys(c.Settings)) {
		overrides = append(overrides, tuning.Assignment{Key: key, Value: c.Settings[key], Origin: "settings"})
	}
	return tuning.Parse(file, overrides)
}

func (c Config) readFile() ([]tuning.Assignment, error) {
	if c.File == "" {
		return nil, nil
	}
	file, err := os.Open(c.File)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	defer func() { _ = file.Close() }()
	// One byte beyond the bound is enough for the parser to refuse the file.
	text, err := io.ReadAll(io.LimitReader(file, conf.MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	entries, err := conf.Parse(text, os.LookupEnv)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.File, err)
	}
	assignments := make([]tuning.Assignment, len(entries))
	for i, entry := range entries {
		origin := fmt.Sprintf("%s: line %d", c.File, entry.Line)
		assignments[i] = tuning.Assignment{Key: entry.Key, Value: entry.Value, Origin: origin}
	}
	return assignments, nil
}

func (c Config) logger(s tuning.Settings) *slog.Logger {
	switch {
	case c.Logger == nil:
		return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: s.Log.Console.Level}))
	case s.Log.Console.LevelSet:
		return slog.New(levelFilter{c.Logger.Handler(), s.Log.Console.Level})
	default:
		return c.Logger
	}
}

// levelFilter keeps records below a level from its handler.
type levelFilter struct {
	slog.Handler
	least slog.Level
}

func (f levelFilter) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= f.least && f.Handler.Enabled(ctx, level)
}

func (f levelFilter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return levelFilter{f.Handler.WithAttrs(attrs), f.least}
}

func (f levelFilter) WithGroup(name string) slog.Handler {
	return levelFilter{f.Handler.WithGroup(name), f.least}
}
