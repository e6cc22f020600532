// Package migrate moves a running broker's definitions and messages to another.
//
// It learns about both through their management APIs, and reports what it finds. Told to go
// ahead, it imports the definitions and has package bridge drain each queue. It keeps no state:
// what is still on the source is what is still to do, so a run may end at any moment.
package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/netio/cli"
)

// A Step is a part of a migration.
type Step string

// The steps, in the order in which they are taken.
const (
	Definitions Step = "definitions"
	Messages    Step = "messages"
	// Links are the definitions of shovels and federation upstreams.
	Links Step = "links"
)

// Options say what to move, and where.
type Options struct {
	From, To End
	// DataDir is that of the target, if To has no URL.
	DataDir string
	// VHosts and Queues select all if they are empty. In the name of a queue, * stands for any text.
	VHosts, Queues []string
	Steps          []Step
	// Go changes the brokers; without it there is only a report.
	Go, SkipRefused, AcceptRisk bool
	// Parallel is how many queues are drained at a time.
	Parallel int
}

// An Unfinished error says that nothing has failed, but that something has not moved, or would not.
type Unfinished string

func (u Unfinished) Error() string { return string(u) }

// ExitCode is the status of the process.
func (Unfinished) ExitCode() int { return 2 }

// A migration is one run.
type migration struct {
	Options
	env cli.Env
	// name is that of its connections.
	name         string
	queuePattern *regexp.Regexp
	from, to     *broker
	// imagined says that no target runs, so that the report is for a new one.
	imagined bool

	queues      []*queue // those of the source that are selected
	definitions export
	report      report
	// refusedWork says that the target refuses something that a chosen step would copy.
	refusedWork bool
}

// Run reports, and then goes ahead if it is told to. When the context ends, it finishes with the messages that are under way.
func Run(ctx context.Context, env cli.Env, options Options) (err error) {
	m := &migration{Options: options, env: env, name: connectionPrefix + rand.Text()[:8]}
	names := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(m.Queues, "\x00")), `\*`, ".*")
	if m.queuePattern, err = regexp.Compile("(?s)^(" + strings.ReplaceAll(cmp.Or(names, ".*"), "\x00", "|") + ")$"); err != nil {
		return fmt.Errorf("--queue: %w", err)
	}
	if m.from, err = newBroker("--from", m.From, "", env); err != nil {
		return err
	}
	defer m.from.api.Transport.CloseIdleConnections()
	if m.to, err = newBroker("--to", m.To, m.DataDir, env); err != nil {
		return err
	}
	defer m.to.api.Transport.CloseIdleConnections()
	if err := m.examine(ctx); err != nil {
		return err
	}
	m.printSource()
	if err := m.compare(ctx); err != nil {
		return err
	}
	m.printFindings()
	switch {
	case len(m.report.obstacles.reasons) > 0:
		return Unfinished("nothing was changed, and nothing can be until the way is clear")
	case m.refusedWork && !m.SkipRefused:
		return Unfinished("nothing was changed; with --skip-refused, all but what is refused can move")
	case !m.Go:
		m.say("Nothing was changed. Add --go to move the %s.", m.steps())
		return nil
	}
	return m.goAhead(ctx)
}

func (m *migration) examine(ctx context.Context) error {
	if err := m.from.look(ctx); err != nil {
		return err
	}
	switch err := m.to.look(ctx); {
	case errors.Is(err, cli.ErrNoBroker) && !m.Go:
		m.imagined = true
	case errors.Is(err, cli.ErrNoBroker):
		return fmt.Errorf("%w; start lepus, or name it with --data-dir or --to", err)
	case err != nil:
		return err
	case m.from.sharesNodeWith(&m.to.survey):
		return errors.New("the source and the target are the same broker")
	}
	if err := m.readDefinitions(ctx); err != nil {
		return err
	}
	if m.queues = m.selectedQueues(); len(m.queues) == 0 && len(m.Queues) > 0 {
		return errors.New("--queue matches no queue of the source")
	}
	return nil
}

// compare makes the report.
func (m *migration) compare(ctx context.Context) error {
	m.leaveOut()
	if err := m.review(ctx); err != nil {
		return err
	}
	m.comparePlatforms()
	if m.compareContents(); m.does(Messages) {
		m.tryConnecting(ctx)
	}
	return ctx.Err()
}

func (m *migration) goAhead(ctx context.Context) (err error) {
	if m.does(Definitions) {
		err = m.copyDefinitions(ctx, Definitions)
	}
	if err == nil && m.does(Messages) {
		err = m.moveMessages(ctx)
	}
	if err == nil && m.does(Links) {
		err = m.copyDefinitions(ctx, Links)
	} else if m.does(Links) {
		m.say("The links were not copied, since they come after all else.")
	}
	return err
}

func (m *migration) does(step Step) bool { return slices.Contains(m.Steps, step) }

func (m *migration) steps() string {
	var names []string
	for _, step := range []Step{Definitions, Messages, Links} {
		if m.does(step) {
			names = append(names, string(step))
		}
	}
	return strings.Join(names, " and ")
}

func (m *migration) selectsVHost(name string) bool {
	return len(m.VHosts) == 0 || slices.Contains(m.VHosts, name)
}

func (m *migration) selectedQueues() []*queue {
	return slices.DeleteFunc(slices.Clone(m.from.queues), func(q *queue) bool {
		return !m.selectsVHost(q.VHost) || !m.queuePattern.MatchString(q.Name)
	})
}

// otherClients returns the source's connections to the selected virtual hosts, but for those of this run.
func (m *migration) otherClients() []client {
	return slices.DeleteFunc(slices.Clone(m.from.clients), func(c client) bool {
		return !m.selectsVHost(c.VHost) || c.Properties.text("connection_name") == m.name
	})
}

func (m *migration) say(format string, args ...any) {
	cli.Println(m.env.Stdout, fmt.Sprintf(format, args...))
}
