// Package ebpf makes the kernel hand each new TCP connection to the loop on
// the CPU that received it, for as long as that keeps the loops balanced.
//
// The policy is one small table, routes. An eBPF program reads it from a map;
// without the privilege for that, it is compiled into a classic BPF program.
// Steering only chooses among listeners and never refuses a connection.
//
// A Steering has no lock: its caller serialises Balance and Close.
package ebpf

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// The modes, from best to worst, spelt as in the setting tuning.steering.
const (
	modeAuto     = "auto"
	modeExtended = "ebpf"
	modeClassic  = "cbpf"
	modeHash     = "hash"
)

// program is a steering program that is attached to a group of listeners.
type program interface {
	update(*routes) error
	close() error
}

// Steering governs the listeners of one address.
type Steering struct {
	mode     string
	fallback error
	routes   *routes
	program  program // nil under the kernel's hash, and after Close
	stale    bool    // the kernel has yet to see the current routes
}

// Steer attaches a steering program to listeners: the listening SO_REUSEPORT
// sockets of one address, one for each loop, in the order of their listen
// calls. cpus holds the CPU of each loop. The caller keeps the sockets, and
// must not call Balance once it has closed any of them.
//
// want is "ebpf", "cbpf" or "hash", which is an error if it is unavailable, or
// "auto" for the first of those that works. For a single loop there is nothing
// to choose, and "auto" loads no program.
func Steer(listeners, cpus []int, want string) (*Steering, error) {
	if len(listeners) == 0 || len(listeners) != len(cpus) || slices.Min(cpus) < 0 {
		return nil, fmt.Errorf("steering: cannot pair %d listeners with CPUs %v", len(listeners), cpus)
	}
	s := &Steering{mode: modeHash, routes: newRoutes(cpus)}
	switch want {
	case modeHash:
	case modeExtended, modeClassic:
		if err := s.attach(want, listeners); err != nil {
			return nil, err
		}
	case modeAuto:
		if len(listeners) > 1 {
			s.attachBest(listeners)
		}
	default:
		return nil, fmt.Errorf("steering: unknown mode %q", want)
	}
	return s, nil
}

func (s *Steering) attachBest(listeners []int) {
	if s.fallback = s.attach(modeExtended, listeners); s.fallback == nil {
		return
	}
	if err := s.attach(modeClassic, listeners); err != nil {
		s.fallback = fmt.Errorf("%w; %w", s.fallback, err)
	}
}

func (s *Steering) attach(mode string, listeners []int) error {
	attach := attachClassic
	if mode == modeExtended {
		attach = attachExtended
	}
	program, err := attach(listeners, s.routes)
	if mode == modeExtended && errors.Is(err, unix.EPERM) {
		// The library's own text blames the limit on locked memory.
		err = fmt.Errorf("it needs CAP_BPF: %w", unix.EPERM)
	}
	if err != nil {
		return fmt.Errorf("%s steering is unavailable: %w", mode, err)
	}
	s.mode, s.program = mode, program
	return nil
}

// Mode returns "ebpf", "cbpf" or "hash".
func (s *Steering) Mode() string { return s.mode }

// Fallback returns why "auto" could not have a better mode, or nil.
func (s *Steering) Fallback() error { return s.fallback }

// Balance takes the number of open connections on each loop, and steers new
// ones away from the loops that have too many. Unless the set of such loops
// has changed, it makes no system call and allocates nothing. After an error
// the previous routes stay in force, and the next call tries again.
func (s *Steering) Balance(connections []int) error {
	if len(connections) != len(s.routes.cpus) || slices.Min(connections) < 0 {
		return errors.New("steering: Balance needs a count of connections for each loop")
	}
	if s.program == nil {
		return nil
	}
	if s.stale = s.routes.balance(connections) || s.stale; !s.stale {
		return nil
	}
	if err := s.program.update(s.routes); err != nil {
		return fmt.Errorf("update %s steering: %w", s.mode, err)
	}
	s.stale = false
	return nil
}

// Close ends balancing. It does not touch the listeners, which may be closed
// already; the kernel frees the program with the last of them.
func (s *Steering) Close() error {
	program := s.program
	if program == nil {
		return nil
	}
	s.program = nil
	return program.close()
}
