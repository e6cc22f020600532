package tuning

import (
	"log/slog"
	"math"
	"path/filepath"
)

// Log says where the broker's log goes.
type Log struct {
	Console LogOutput // standard error
	File    LogOutput
	Path    string // of the file, if File.On
}

// LogOutput is one destination of the log.
type LogOutput struct {
	On       bool
	JSON     bool
	Level    slog.Level
	LevelSet bool // whether Level was asked for, and is not just the default
}

func (d *draft) logRows() []setting {
	return []setting{
		{key: "log.default.level", preset: "info", form: logLevel(&d.defaultLevel),
			meaning: "The least severe messages to log, where an output has no level of its own."},
		{key: "log.console", preset: "true", form: boolean(&d.Log.Console.On), meaning: "Whether to log to standard error."},
		{key: "log.console.level", form: logLevel(&d.Log.Console.Level), meaning: "The least severe messages to log there."},
		{key: "log.console.formatter", preset: "plaintext", form: logFormat(&d.Log.Console.JSON), meaning: "Their format."},
		{key: "log.file", preset: "false", form: filePath(&d.Log.Path).orZero("false"), meaning: "A file to which the log is appended."},
		{key: "log.dir", form: filePath(&d.logDir), meaning: "The directory of that file, if its path is relative."},
		{key: "log.file.level", form: logLevel(&d.Log.File.Level), meaning: "The least severe messages to log there."},
		{key: "log.file.formatter", preset: "plaintext", form: logFormat(&d.Log.File.JSON), meaning: "Their format."},
	}
}

func logFormat(json *bool) form {
	return choice([]string{"plaintext", "json"}, func(_ string, i int) { *json = i == 1 })
}

func logLevel(field *slog.Level) form {
	words := []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency", "none"}
	levels := []slog.Level{
		slog.LevelDebug, slog.LevelInfo, slog.LevelInfo + 2, slog.LevelWarn, slog.LevelError,
		slog.LevelError + 4, slog.LevelError + 8, slog.LevelError + 12, math.MaxInt32,
	}
	return choice(words, func(_ string, i int) { *field = levels[i] })
}

func (d *draft) finishLog() {
	for key, output := range map[string]*LogOutput{"log.console.level": &d.Log.Console, "log.file.level": &d.Log.File} {
		if output.LevelSet = d.given(key); !output.LevelSet {
			output.Level, output.LevelSet = d.defaultLevel, d.given("log.default.level")
		}
	}
	if d.Log.File.On = d.Log.Path != ""; d.Log.File.On && !filepath.IsAbs(d.Log.Path) {
		d.Log.Path = filepath.Join(d.logDir, d.Log.Path)
	}
}
