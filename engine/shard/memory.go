package shard

// LiveMessages returns how many of the messages published on this shard are still held, on any shard.
func (s *Shard) LiveMessages() int { return s.heap.Live() }
