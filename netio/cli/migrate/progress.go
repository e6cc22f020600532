package migrate

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/lepusmq/lepus/netio/cli"
)

const (
	barWidth = 24
	// A terminal is redrawn after redrawTime, and anything else gets a line after lineTime.
	redrawTime, lineTime = 200 * time.Millisecond, 5 * time.Second
	eraseLine            = "\r\x1b[K"
)

// progress is what the workers add to as they go.
type progress struct {
	moved, expected, queuesDone atomic.Int64
	queues                      int
	start                       time.Time
}

func (p *progress) line(elapsed time.Duration, withBar bool) string {
	moved := p.moved.Load()
	expected := max(p.expected.Load(), moved, 1)
	rate := float64(moved) / elapsed.Seconds()
	line := fmt.Sprintf("%3d%%  %s of %s  %s of %s  %s/s", 100*moved/expected, grouped(moved), counted(expected, "message"),
		grouped(p.queuesDone.Load()), counted(p.queues, "queue"), grouped(int64(rate)))
	if moved > 0 {
		line += fmt.Sprintf("  %s left", time.Duration(float64(expected-moved)/rate)*time.Second)
	}
	if filled := int(barWidth * moved / expected); withBar {
		return "[" + strings.Repeat("#", filled) + strings.Repeat(".", barWidth-filled) + "] " + line
	}
	return line
}

// showProgress does so on standard error, until it is stopped.
func (m *migration) showProgress(interrupt context.Context, p *progress) (stop func()) {
	out := m.env.Stderr
	file, isFile := out.(*os.File)
	terminal, period := isFile && term.IsTerminal(int(file.Fd())), lineTime
	if terminal {
		period = redrawTime
	}
	ctx, cancel := context.WithCancel(context.Background())
	var showing sync.WaitGroup
	showing.Go(func() {
		var moved int64
		hindrance, interrupted := "", interrupt.Done()
		for ticks, asked := time.Tick(period), p.start; ; {
			select {
			case <-ctx.Done():
				return
			case <-interrupted:
				interrupted = nil
				fmt.Fprintln(out, "\nFinishing with the messages that are under way.")
			case <-ticks:
			}
			if now := p.moved.Load(); now != moved {
				moved, asked, hindrance = now, time.Now(), ""
			} else if time.Since(asked) >= lineTime/2 {
				asked, hindrance = time.Now(), m.hindrance(ctx)
			}
			if line := p.line(time.Since(p.start), terminal) + hindrance; terminal {
				fmt.Fprint(out, eraseLine, "\x1b[?7l", line, "\x1b[?7h") // without wrapping
			} else {
				fmt.Fprintln(out, line)
			}
		}
	})
	return func() {
		cancel()
		if showing.Wait(); terminal {
			fmt.Fprint(out, eraseLine)
		}
	}
}

// hindrance says why nothing moves, if the target can tell.
func (m *migration) hindrance(ctx context.Context) string {
	var now survey
	if m.to.call(ctx, cli.Request{Route: "GET /nodes"}, &now.nodes) != nil || len(now.alarmed()) == 0 {
		return ""
	}
	return "  waiting for the alarm on " + cli.Printable(some(now.alarmed())) + " to end"
}
