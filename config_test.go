package lepus

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/lepusmq/lepus/codec/conf"
)

func confFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rabbitmq.conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSettingsWinOverTheFileAndAreLiteral(t *testing.T) {
	t.Setenv("LEPUS_TEST_USER", "ann")
	s, err := Config{
		File:     confFile(t, "heartbeat = 5\ndefault_user = $(LEPUS_TEST_USER)\ndefault_pass = old\n"),
		Settings: map[string]string{"default_pass": "'$(x)#"},
	}.settings()
	if err != nil || s.Heartbeat != 5*time.Second || s.DefaultUser != "ann" || s.DefaultPass != "'$(x)#" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "# ports\nlisteners.tcp.a = 1\ntcp_listen_options.nodelay = false\ndefault_pass = 'A#b'\n"
	want, err := Config{File: confFile(t, clean)}.settings()
	if err != nil || want.DefaultPass != "A#b" {
		t.Fatalf("got %+v, %v", want, err)
	}
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\r\n"),
		strings.TrimSpace(strings.ReplaceAll(clean, " ", "\t")),
		strings.NewReplacer("listeners", "Listeners", "false", "FALSE").Replace(clean),
	} {
		want.Files = []string{confFile(t, text)}
		if got, err := (Config{File: want.Files[0]}).settings(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestConfigurationErrorsNameTheFile(t *testing.T) {
	for path, want := range map[string]string{
		confFile(t, "\nhearbeat = 5\n"):                   `: line 2: "hearbeat" is not a setting that lepus supports; did you mean "heartbeat"?`,
		confFile(t, "\n\nheartbeat 5\n"):                  ": line 3: expected key = value",
		confFile(t, strings.Repeat("\n", conf.MaxSize+1)): ": the file is larger than 1 MiB",
		filepath.Join(t.TempDir(), "absent"):              ": no such file",
		t.TempDir():                                       ": is a directory",
	} {
		if _, err := (Config{File: path}).settings(); !strings.Contains(fmt.Sprint(err), path+want) {
			t.Errorf("got %v, want %s%s", err, path, want)
		}
	}
}

func TestGivenLoggerIsFilteredOnlyIfALevelIsSet(t *testing.T) {
	for level, want := range map[string]int{"": 3, "info": 2, "error": 1, "none": 0} {
		var out bytes.Buffer
		c := Config{Logger: slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug}))}
		if level != "" {
			c.Settings = map[string]string{"log.console.level": level}
		}
		s, err := c.settings()
		if err != nil {
			t.Fatal(err)
		}
		log := c.logger(s).With("a", 1).WithGroup("g")
		log.Debug("x")
		log.Info("x")
		log.Error("x")
		if got := strings.Count(out.String(), "\n"); got != want {
			t.Errorf("level %q let %d records through, want %d", level, got, want)
		}
	}
}

func TestLogFileHasItsOwnLevelAndFormatAndMayBeMoved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "log")
	c := Config{Settings: map[string]string{"log.console": "false", "log.file": path, "log.file.level": "warning", "log.file.formatter": "json"}}
	s, err := c.settings()
	if err != nil {
		t.Fatal(err)
	}
	log := c.logger(s)
	log.Warn("before")
	if err := os.Rename(path, path+".1"); err != nil {
		t.Fatal(err)
	}
	log.Info("minor")
	log.Warn("after")
	if text, err := os.ReadFile(path); err != nil || strings.Count(string(text), "\n") != 1 || !strings.Contains(string(text), `"msg":"after"`) {
		t.Errorf("got %q, %v", text, err)
	}
}
