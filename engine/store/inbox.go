package store

import "sync"

// An inbox takes tasks from any goroutine, without making it wait, for one goroutine to run.
type inbox struct {
	mu     sync.Mutex
	tasks  []func()
	signal chan struct{}
}

func newInbox() *inbox { return &inbox{signal: make(chan struct{}, 1)} }

func (in *inbox) add(tasks ...func()) {
	in.mu.Lock()
	in.tasks = append(in.tasks, tasks...)
	in.mu.Unlock()
	select {
	case in.signal <- struct{}{}:
	default:
	}
}

func (in *inbox) take() []func() {
	in.mu.Lock()
	defer in.mu.Unlock()
	tasks := in.tasks
	in.tasks = nil
	return tasks
}
