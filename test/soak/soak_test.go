//go:build soak

// Package soak tries one process of bin/lepus for a long time under faults, and at its limits
// in little memory. docs/testing.md says what it asserts.
package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lepusmq/lepus/test/rig"
)

var (
	duration = flag.Duration("duration", 30*time.Minute, "how long to soak")
	seed     = flag.Uint64("seed", 1, "decides the faults, and what each client does")
)

func TestMain(m *testing.M) { rig.Main(m) }

const diskBytes = 256 << 20

type soak struct {
	*site
	// The context ends at the first fault that is found.
	context.Context
	fail   context.CancelCauseFunc
	random *rand.Rand
	flows  []*flow

	// outages counts the broker's ends and starts, so it is odd while the broker is down.
	outages, lines    atomic.Int64
	stalled, hoarding atomic.Bool
}

func TestSoak(t *testing.T) {
	s := &soak{site: newSite(t, "store.memory_budget=2MiB", fmt.Sprint("mqtt.prefetch=", prefetch)), random: rand.New(rand.NewPCG(*seed, 0)), flows: newFlows()}
	s.Context, s.fail = context.WithCancelCause(t.Context())
	rig.Check(t, syscall.Mount("disk", s.DataDir, "tmpfs", 0, fmt.Sprint("size=", diskBytes)))
	t.Cleanup(func() { rig.Check(t, syscall.Unmount(s.DataDir, syscall.MNT_DETACH)) })
	s.Start()
	s.define()
	before := s.measure()
	for _, link := range links {
		rig.Check(t, s.Ask(http.MethodPut, link[0], link[1], nil))
	}

	var producers, others sync.WaitGroup
	consuming, stopConsumers := context.WithCancel(s)
	producing, stopProducers := context.WithCancel(consuming)
	t.Cleanup(func() { stopProducers(); stopConsumers(); producers.Wait(); others.Wait() })
	for _, f := range s.flows {
		s.keep(producing, &producers, "the producer of "+f.name, func(l *line) { s.produce(l, f) })
		for i, a := range f.accounts {
			for _, c := range f.to[i] {
				s.keep(consuming, &others, "a consumer of "+f.name, func(l *line) { s.consume(l, a, c) })
			}
		}
	}
	for _, e := range newErrands() {
		s.keep(consuming, &others, e.name, func(l *line) {
			l.pause(time.Second)
			s.mayVanish(l, 2<<10)
			e.run(l)
		})
	}

	// A kill would hide a leak, so the last third has none.
	rounds, began := 0, time.Now()
	for ; time.Since(began) < *duration; rounds++ {
		s.hoarding.Store(rounds%16 < 15)
		s.suffer(time.Since(began) < *duration*2/3)
		s.audit(func(a *account) uint32 { return a.sent.Load() })
	}
	stopProducers()
	producers.Wait()
	s.hoarding.Store(false)
	s.audit(func(a *account) uint32 { return a.lastConfirmed })
	s.await(s.isDrained)
	stopConsumers()
	others.Wait()
	s.report(rounds)
	s.awaitLevels(before)
	s.End(syscall.SIGTERM)
	if log := s.Log(); strings.Contains(log, "ERROR") {
		t.Errorf("the broker has logged an error: %.500s", log[strings.Index(log, "ERROR"):])
	}
}

// define makes the topology, and the sessions that MQTT's consumers will resume.
func (s *soak) define() {
	definitions, err := os.ReadFile("testdata/definitions.json")
	rig.Check(s.t, err)
	rig.Check(s.t, s.Ask(http.MethodPost, "definitions/%2F", string(definitions), nil))
	for _, f := range s.flows {
		for _, r := range f.to {
			f.accounts = append(f.accounts, &account{flow: f})
			for _, c := range r {
				rig.Check(s.t, s.run(s, s.random, func(l *line) { c(l) }))
			}
		}
	}
}

// alarmed matches the refusals that an alarm causes.
var alarmed = regexp.MustCompile(`503 Service Unavailable|leaves room for only \d+ shared-memory connections`)

// keep runs a client again and again. It may fail only by its own choice, or with the broker.
func (s *soak) keep(ctx context.Context, group *sync.WaitGroup, who string, client func(*line)) {
	random := rand.New(rand.NewPCG(*seed, s.random.Uint64()))
	group.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			outages := s.outages.Load()
			err := s.run(ctx, random, func(l *line) {
				l.dribbles = l.oneIn(8)
				client(l)
			})
			s.lines.Add(1)
			switch {
			case err == nil, errors.Is(err, errVanished), ctx.Err() != nil, outages%2 == 1, outages != s.outages.Load():
			case alarmed.MatchString(err.Error()): // the audit wants the client served again
			default:
				s.expect(who, err)
			}
		}
	})
}

// suffer makes the broker's life hard for a while and, if it may, sometimes ends it in the midst of that.
func (s *soak) suffer(mayEnd bool) {
	hardships := []func() (undo func()){
		func() func() { return func() {} },
		func() func() { s.stalled.Store(true); return func() { s.stalled.Store(false) } },
		func() func() { s.Freeze(); return func() { _ = syscall.Kill(s.Pid(), syscall.SIGCONT) } }, // it may have been killed
		s.fillDisk,
		s.raiseMemoryAlarm,
	}
	time.Sleep(time.Second)
	undo := hardships[s.random.IntN(len(hardships))]()
	time.Sleep(time.Duration(s.random.Int64N(int64(3 * time.Second))))
	if s.random.IntN(3) > 0 || !mayEnd {
		undo()
		return
	}
	s.outages.Add(1)
	if s.random.IntN(4) > 0 {
		s.End(syscall.SIGKILL)
		undo()
	} else {
		undo()
		s.End(syscall.SIGTERM)
	}
	for _, f := range s.flows {
		for _, a := range f.accounts {
			a.noteKill()
		}
	}
	s.Start()
	s.outages.Add(1)
}

// fillDisk takes all the space at once, so that writes fail before the alarm can stop them.
func (s *soak) fillDisk() (undo func()) {
	ballast, err := os.Create(filepath.Join(s.DataDir, "ballast"))
	rig.Check(s.t, errors.Join(err, os.Remove(ballast.Name())))
	for size, step := int64(0), int64(diskBytes/16); step >= 4096; {
		if syscall.Fallocate(int(ballast.Fd()), 0, size, step) == nil {
			size += step
		} else {
			step /= 2
		}
	}
	return func() { ballast.Close() }
}

func (s *soak) raiseMemoryAlarm() (undo func()) {
	const command = "../../bin/lepus ctl --data-dir %s set_vm_memory_high_watermark %v"
	rig.Shell(s.t, command, s.DataDir, 0)
	return func() {
		if syscall.Kill(s.Pid(), 0) == nil { // a start undoes it too
			rig.Shell(s.t, command, s.DataDir, 0.6)
		}
	}
}

// audit waits until every flow has got as far as that, and has lost nothing on the way.
func (s *soak) audit(goal func(*account) uint32) {
	goals := map[*account]uint32{}
	for _, f := range s.flows {
		for _, a := range f.accounts {
			if !f.hoarded || !s.hoarding.Load() {
				goals[a] = goal(a)
			}
		}
	}
	for a, goal := range goals {
		s.await(func() error { return a.audit(goal) })
	}
}

// await waits until nothing is amiss, and ends the test if it stays so or a client has found a fault.
func (s *soak) await(amiss func() error) {
	s.t.Helper()
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(50 * time.Millisecond) {
		err := amiss()
		if rig.Check(s.t, context.Cause(s)); err == nil || time.Now().After(deadline) {
			rig.Check(s.t, err)
			return
		}
	}
}

func (s *soak) report(rounds int) {
	var seen, excused, refused, duplicates uint64
	for _, f := range s.flows {
		for _, a := range f.accounts {
			seen, excused, refused = seen+a.seen.GetCardinality(), excused+a.seen.AndCardinality(&a.excused), refused+a.refused.GetCardinality()
			duplicates += uint64(a.duplicates)
		}
	}
	s.t.Logf("%d rounds, %d restarts, %d alarms, %d clients", rounds, s.outages.Load()/2, strings.Count(s.Log(), "publishers are blocked"), s.lines.Load())
	s.t.Logf("%d messages came and %d were refused; %d came again, of %d that might have", seen, refused, duplicates, excused)
}
