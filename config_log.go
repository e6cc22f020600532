package lepus

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/lepusmq/lepus/tuning"
)

// Logger returns the log that the settings describe.
func (b *Broker) Logger() *slog.Logger { return b.log }

// logger opens the log, and starts it with the settings that have no effect.
func (c Config) logger(s tuning.Settings) *slog.Logger {
	console, file := s.Log.Console, logFile(s.Log.Path)
	var handlers []slog.Handler
	var fault error
	if s.Log.File.On {
		if fault = file.create(); fault == nil {
			handlers = append(handlers, newLogHandler(file, s.Log.File))
		}
	}
	if console.On || fault != nil {
		handlers = append(handlers, c.console(console))
	}
	log := slog.New(slog.NewMultiHandler(handlers...))
	if fault != nil {
		log.Error("the log file cannot be written, so the log goes to the console", "cause", fault)
	}
	logNotices(log, s.Notices)
	return log
}

func (c Config) console(output tuning.LogOutput) slog.Handler {
	switch {
	case c.Logger == nil:
		return newLogHandler(os.Stderr, output)
	case output.LevelSet:
		return levelFilter{c.Logger.Handler(), output.Level}
	default:
		return c.Logger.Handler()
	}
}

func newLogHandler(w io.Writer, output tuning.LogOutput) slog.Handler {
	options := &slog.HandlerOptions{Level: output.Level}
	if output.JSON {
		return slog.NewJSONHandler(w, options)
	}
	return slog.NewTextHandler(w, options)
}

func logNotices(log *slog.Logger, notices []tuning.Notice) {
	for _, n := range notices {
		level, message := slog.LevelInfo, "setting is not needed"
		if n.Warning {
			level, message = slog.LevelWarn, "setting is not honoured"
		}
		log.Log(context.Background(), level, message, "key", n.Key, "reason", n.Reason, "origin", n.Origin)
	}
}

// logFile is a path that is opened anew for each record. So logrotate may move
// the file without telling the broker, and there is nothing to close.
type logFile string

func (path logFile) create() error {
	if err := os.MkdirAll(filepath.Dir(string(path)), 0o750); err != nil {
		return err
	}
	_, err := path.Write(nil)
	return err
}

func (path logFile) Write(record []byte) (int, error) {
	file, err := os.OpenFile(string(path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return 0, err
	}
	n, err := file.Write(record)
	return n, errors.Join(err, file.Close())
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
