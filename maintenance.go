package lepus

// maintenanceReason is RabbitMQ's.
const maintenanceReason = "Node was put into maintenance mode"

func (h host) IsDrained() bool { return h.services.drained.Load() }

func (h host) SetDrained(drained bool) error {
	all := &h.services
	all.mu.Lock()
	defer all.mu.Unlock()
	switch {
	case all.stopped:
		return errStopped
	case all.drained.Swap(drained) == drained:
		return nil
	case drained:
		h.log.Warn("entering maintenance mode")
		return h.turnClientsAway()
	}
	for _, s := range all.all {
		if !s.running {
			continue
		}
		if err := h.openService(s); err != nil {
			s.running = true
			all.drained.Store(true)
			_ = h.turnClientsAway() // the first error is the cause
			return err
		}
	}
	h.log.Info("maintenance mode is over")
	return nil
}

// turnClientsAway closes the listeners first, so that a client which reconnects at once goes to another node.
func (b *Broker) turnClientsAway() error {
	for _, s := range b.services.all {
		for _, listener := range s.open {
			b.loops.StopAccepting(listener)
		}
	}
	err := b.engine.DismissAll(maintenanceReason)
	for _, s := range b.services.all {
		running := s.running
		b.closeService(s) // which ends those that have not logged in
		s.running = running
	}
	return err
}
