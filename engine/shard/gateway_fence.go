package shard

// mark has the session's next fence of this shard go through the gateway.
func (g *gateway) mark(se *Session) {
	if g.lastMarked == se || se.forwards {
		return
	}
	unfenced := g.shard.remote.unfenced
	if unfenced[se] == nil {
		unfenced[se] = map[*gateway]struct{}{}
	}
	g.lastMarked, g.marked[se], unfenced[se][g] = se, struct{}{}, struct{}{}
}

func (g *gateway) unmarkAll() {
	unfenced := g.shard.remote.unfenced
	for se := range g.marked {
		if delete(unfenced[se], g); len(unfenced[se]) == 0 {
			delete(unfenced, se)
		}
	}
	g.marked, g.lastMarked = nil, nil
}

// fence replies once all that the session has sent through the shard's gateways has arrived, or is lost.
func (s *Shard) fence(r *request) {
	if s.remote == nil || r.session.standsIn {
		s.reply(r, nil)
		return
	}
	gateways := s.remote.unfenced[r.session]
	delete(s.remote.unfenced, r.session)
	awaited := len(gateways) + 1
	arrived := func(error) {
		switch awaited--; {
		case awaited > 0:
		case r.shard == s.id:
			s.Post(func() { s.reply(r, nil) }) // as another shard would: not while the session is asking
		default:
			s.reply(r, nil)
		}
	}
	for g := range gateways {
		delete(g.marked, r.session)
		if g.lastMarked = nil; g.isOpen() || g.held.Len() > 0 {
			g.ask(opFence, new(request), arrived)
		} else {
			arrived(nil)
		}
	}
	arrived(nil)
}
