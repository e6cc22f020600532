package meta

import (
	"cmp"
	"reflect"
	"sync"
	"sync/atomic"
)

// mostWeight is the weight of the heaviest command that a loop applies itself.
// A weight of one is about the work of adding or removing a binding.
const mostWeight = 64

// tooHeavy is a weight that nothing more needs to be added to.
const tooHeavy = mostWeight + 1

// A weighed command can tell beforehand how much work it is. No other is applied on a loop.
type weighed interface {
	weight(s *State) int
}

// A clerk applies, in order and on a goroutine, the commands whose issuers cannot wait.
type clerk struct {
	backlog atomic.Int64 // submitted, and not yet applied
	mu      sync.Mutex
	jobs    []func()
	working bool
}

// Apply runs a command, which the state may keep, after all that have been submitted.
func (s *State) Apply(c Command) (effects Effects, err error) {
	if s.clerk.backlog.Load() == 0 && s.Proposer == nil {
		return s.lockAndApply(c)
	}
	done := make(chan struct{})
	s.Submit(c, func(e Effects, refusal error) {
		effects, err = e, refusal
		close(done)
	})
	<-done
	return effects, err
}

// mostTogether bounds the commands that [State.ApplySome] has under way.
const mostTogether = 1024

// ApplySome applies the first command and, in a cluster, those of its type that follow it, which
// then share a round of agreement. It returns the effects of each, and the first refusal.
func (s *State) ApplySome(commands []Command) (all []Effects, err error) {
	if s.Proposer == nil {
		effects, err := s.Apply(commands[0])
		return []Effects{effects}, err
	}
	var answers sync.WaitGroup
	var answering sync.Mutex
	for _, c := range commands[:min(len(commands), mostTogether)] {
		if reflect.TypeOf(c) != reflect.TypeOf(commands[0]) {
			break
		}
		answers.Add(1)
		s.Submit(c, func(effects Effects, refusal error) {
			answering.Lock()
			all, err = append(all, effects), cmp.Or(err, refusal)
			answering.Unlock()
			answers.Done()
		})
	}
	answers.Wait()
	return all, err
}

// TryApply is [State.Apply] if that is quick and waits for nothing. It returns the
// command's weight, or zero if it has not been applied and must be submitted.
func (s *State) TryApply(c Command) (weight int, effects Effects, err error) {
	w, ok := c.(weighed)
	if !ok || s.Proposer != nil || s.clerk.backlog.Load() > 0 || !s.mu.TryLock() {
		return 0, Effects{}, nil
	}
	defer s.mu.Unlock()
	if weight = w.weight(s); weight > mostWeight {
		return 0, Effects{}, nil
	}
	effects, err = s.applyLocked(c)
	return weight, effects, err
}

// Submit has a command applied before any that is issued later, and then calls
// then on another goroutine. It never waits.
func (s *State) Submit(c Command, then func(Effects, error)) {
	k := &s.clerk
	k.backlog.Add(1)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.jobs = append(k.jobs, func() {
		if s.Proposer != nil {
			k.backlog.Add(-1)
			s.propose(c, then)
			return
		}
		effects, err := s.lockAndApply(c)
		k.backlog.Add(-1)
		then(effects, err)
	})
	if !k.working {
		k.working = true
		go k.work()
	}
}

func (k *clerk) work() {
	for {
		k.mu.Lock()
		jobs := k.jobs
		k.jobs, k.working = nil, len(jobs) > 0
		if k.mu.Unlock(); len(jobs) == 0 {
			return
		}
		for _, job := range jobs {
			job()
		}
	}
}

func (s *State) lockAndApply(c Command) (Effects, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.applyLocked(c)
}
