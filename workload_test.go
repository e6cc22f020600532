package lepus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/engine/store"
)

// tinyLogBytes and a tiny memory budget make a few messages roll logs, spill and checkpoint.
const tinyLogBytes = 16 << 10

// A rig is a broker on a disk of the test's choice.
type rig struct {
	*Broker
	// alive ends, with the record as its cause, when the broker logs an error.
	alive context.Context
}

// onDisk starts a broker. With no disk, it uses the configuration's directory.
func onDisk(disk store.FS, logBytes int64, config Config) (*rig, error) {
	alive, end := context.WithCancelCause(context.Background())
	config.Logger = slog.New(slog.NewTextHandler(errorLog(end), &slog.HandlerOptions{Level: slog.LevelError}))
	b, err := start(config, func(o *store.Options) {
		if o.LogBytes = logBytes; disk != nil {
			o.FS = disk
		}
	})
	return &rig{b, alive}, err
}

func startedOn(t testing.TB, disk store.FS, logBytes int64, config Config) *rig {
	t.Helper()
	r, err := onDisk(disk, logBytes, config)
	must(t, err)
	t.Cleanup(func() { _ = r.Close() }) // tests that expect no storage error close it themselves
	return r
}

type errorLog context.CancelCauseFunc

func (end errorLog) Write(record []byte) (int, error) {
	end(errors.New(strings.TrimSpace(string(record))))
	return len(record), nil
}

// withCores leaves the real disk's free space out of it. A budget of 0 is the usual one.
func withCores(cores, budgetBytes int) Config {
	return overTCP(map[string]string{
		"tuning.cores": strconv.Itoa(cores), "tuning.steering": "hash",
		"store.memory_budget": strconv.Itoa(budgetBytes), "disk_free_limit.absolute": "0",
	})
}

// dial connects until the context ends, or patience does.
func (r *rig) dial(ctx context.Context) (*amqp.Connection, error) {
	return amqp.DialConfig(r.URL(), amqp.Config{Dial: func(network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		if err == nil {
			timer := time.AfterFunc(patience, func() { _ = conn.Close() })
			context.AfterFunc(ctx, func() { timer.Reset(0) })
		}
		return conn, err
	}})
}

// channel returns a channel in confirm mode, on a connection of its own.
func (r *rig) channel(t testing.TB) (*amqp.Connection, *amqp.Channel) {
	t.Helper()
	conn, err := r.dial(t.Context())
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return conn, ch
}

// checkOn starts a broker on a disk, which it uses up, and holds it against the ledger.
func (l *ledger) checkOn(disk store.FS, cores int) error {
	r, err := onDisk(disk, 0, withCores(cores, 0))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.alive)
	defer cancel()
	conn, err := r.dial(ctx)
	if err == nil {
		err = l.check(conn)
		_ = conn.Close()
	}
	return errors.Join(err, r.Close(), context.Cause(r.alive))
}

// A workload is clients that do random things, and write them in a ledger.
type workload struct {
	*ledger
	random                       *rand.Rand
	publisher, committer, getter *amqp.Channel
	confirms                     sync.WaitGroup
	acked                        []*fate
}

// work takes that many steps, unless the broker stops answering first.
// If they are all done, it returns the messages that were acknowledged.
func (l *ledger) work(ctx context.Context, r *rig, random *rand.Rand, steps int) (acked []*fate, err error) {
	w := &workload{ledger: l, random: random}
	defer w.confirms.Wait()
	for _, ch := range []**amqp.Channel{&w.publisher, &w.committer, &w.getter} {
		conn, err := r.dial(ctx)
		if err != nil {
			return nil, err
		}
		defer func() { _ = conn.Close() }()
		if *ch, err = conn.Channel(); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(w.publisher.Confirm(false), w.committer.Tx()); err != nil {
		return nil, err
	}
	if !l.declared {
		if err := declareCourses(w.publisher); err != nil {
			return nil, err
		}
		l.declared = true
	}
	actions := []func() error{w.publish, w.publish, w.publish, w.publish, w.get, w.get, w.commit, w.purge, w.redefine, w.rest}
	for range steps {
		if err := actions[random.IntN(len(actions))](); err != nil {
			return nil, err
		}
	}
	return w.acked, w.rest()
}

func (w *workload) publish() error {
	for range w.random.IntN(20) {
		f := courses[w.random.IntN(len(courses))]
		m, fates := w.add(f, w.random.IntN(5) == 0 && f.key != "quorum" && f.key != "stream")
		confirm, err := w.publisher.PublishWithDeferredConfirm(f.exchange, f.key, false, false, m)
		if err != nil {
			return err
		}
		w.confirms.Go(func() {
			for _, f := range fates {
				f.confirmed = confirm.Wait()
			}
		})
	}
	return nil
}

func (w *workload) rest() error {
	w.confirms.Wait()
	return nil
}

func (w *workload) get() error {
	queue := []string{"classic", "priority", "lazy", "quorum", "fan-a"}[w.random.IntN(5)]
	for range w.random.IntN(8) {
		d, ok, err := w.getter.Get(queue, false)
		if !ok {
			return err
		}
		f := w.fates[queue][numberOf(d)]
		if f == nil {
			return fmt.Errorf("%s has a message that was never published", queue)
		}
		switch f.delivered = true; w.random.IntN(4) {
		case 0: // held until the connection ends
		case 1:
			err = d.Nack(false, true)
		default:
			f.mayBeGone, w.acked = true, append(w.acked, f)
			err = d.Ack(false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) commit() error {
	var all []*fate
	for range w.random.IntN(5) {
		m, fates := w.add(committedCourse, false)
		all = append(all, fates...)
		if err := w.committer.Publish("", committedCourse.key, false, false, m); err != nil {
			return err
		}
	}
	err := w.committer.TxCommit()
	for _, f := range all {
		f.confirmed = err == nil
	}
	return err
}

func (w *workload) purge() error {
	_, err := w.publisher.QueuePurge(purgedCourse.key, false)
	for _, f := range w.fates[purgedCourse.key] {
		f.mayBeGone, f.gone = true, f.gone || err == nil && !w.wasFull.Load()
	}
	return err
}

// redefine makes or deletes a queue with its binding.
func (w *workload) redefine() (err error) {
	name := fmt.Sprint("extra-", w.random.IntN(4))
	exists := w.extras[name]
	if delete(w.extras, name); exists {
		_, err = w.publisher.QueueDelete(name, false, false, false)
	} else {
		err = errors.Join(declareDurable(w.publisher, name), w.publisher.QueueBind(name, name, "amq.direct", false, nil))
	}
	if err == nil {
		w.extras[name] = !exists
	}
	return err
}
