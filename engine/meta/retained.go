package meta

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/google/btree"

	"github.com/lepusmq/lepus/codec/field"
)

// A Retained is the last message that was published to a topic for its later
// subscribers. A topic is levels with slashes between them. It never changes.
type Retained struct {
	Topic            string
	Properties, Body []byte
	// Expires is a Unix time in nanoseconds, or zero for never.
	Expires int64

	key uint64
}

// retainedOverhead is what a message takes beside its bytes.
const retainedOverhead = 128

func (r *Retained) size() int64 {
	return int64(retainedOverhead + len(r.Topic) + len(r.Properties) + len(r.Body))
}

func (r *Retained) hasExpired(now int64) bool { return r.Expires != 0 && r.Expires <= now }

// A RetainedSize measures a virtual host's retained messages, or bounds them.
type RetainedSize struct{ Messages, Bytes int64 }

// retainedSet is one virtual host's. Its lock lets a search go on beside other commands.
type retainedSet struct {
	mu                sync.RWMutex
	byTopic, byExpiry *btree.BTreeG[*Retained]
	size              RetainedSize
}

func (set *retainedSet) init() {
	const degree = 16
	set.byTopic = btree.NewG(degree, func(a, b *Retained) bool { return a.Topic < b.Topic })
	set.byExpiry = btree.NewG(degree, func(a, b *Retained) bool {
		return cmp.Or(cmp.Compare(a.Expires, b.Expires), cmp.Compare(a.key, b.key)) < 0
	})
}

// count adds a message that is in byTopic to the rest of the set, or with -1 removes it.
func (set *retainedSet) count(r *Retained, n int64) {
	set.size.Messages += n
	switch set.size.Bytes += n * r.size(); {
	case r.Expires == 0:
	case n > 0:
		set.byExpiry.ReplaceOrInsert(r)
	default:
		set.byExpiry.Delete(r)
	}
}

func (s *State) dropRetained(set *retainedSet, r *Retained) {
	set.byTopic.Delete(r)
	set.count(r, -1)
	s.drop(r.key)
}

// Retain replaces a topic's message or, with no body, removes it.
type Retain struct {
	VHost string
	Retained
	// Now is the time by which other messages have expired, and make room.
	Now  int64
	Most RetainedSize
}

func (c Retain) apply(s *State) error {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return err
	}
	set, r := &v.retained, new(c.Retained)
	set.mu.Lock()
	defer set.mu.Unlock()
	old, replaces := set.byTopic.Get(r)
	if len(r.Body) == 0 {
		if replaces {
			s.dropRetained(set, old)
		}
		return nil
	}
	growth := RetainedSize{1, r.size()}
	if replaces {
		growth = RetainedSize{0, r.size() - old.size()}
	}
	if !s.restoring && !s.makeRoom(set, growth, &c, old) {
		return Errorf(Exhausted, "vhost '%s' has no room beyond %d retained messages or %d bytes of them", v.Name, c.Most.Messages, c.Most.Bytes)
	}
	if replaces {
		r.key = old.key
		set.count(old, -1)
	} else {
		r.key = s.newKey()
	}
	set.byTopic.ReplaceOrInsert(r)
	if set.count(r, 1); !s.restoring {
		s.keep(r.key, c)
	}
	return nil
}

// makeRoom drops as many expired messages as the growth needs, and two in any
// case, so that they never come to outnumber the others.
func (s *State) makeRoom(set *retainedSet, growth RetainedSize, c *Retain, spared *Retained) bool {
	for dropped := 0; ; dropped++ {
		fits := (growth.Messages == 0 || set.size.Messages < c.Most.Messages) && (growth.Bytes <= 0 || set.size.Bytes+growth.Bytes <= c.Most.Bytes)
		var first *Retained
		set.byExpiry.Ascend(func(r *Retained) bool {
			first = r
			return r == spared
		})
		if first == nil || first == spared || !first.hasExpired(c.Now) || fits && dropped >= 2 {
			return fits
		}
		s.dropRetained(set, first)
	}
}

func (c Retain) record() field.Table {
	record := slices.Grow(newRecord("retained", c.VHost), int(c.size()))
	return record.With("topic", field.String(c.Topic)).With("expires", field.Int(c.Expires)).
		With("properties", opaque(c.Properties)).With("body", opaque(c.Body))
}

func readRetained(vhost string, record field.Table) Retain {
	get := func(name string) field.Value { v, _ := record.Get(name); return v }
	return Retain{VHost: vhost, Retained: Retained{
		Topic: string(get("topic").Data), Expires: number(get("expires")),
		Properties: slices.Clone(get("properties").Data), Body: slices.Clone(get("body").Data),
	}}
}

func (s *State) dropAllRetained(v *VHost) {
	set := &v.retained
	set.mu.Lock()
	defer set.mu.Unlock()
	set.byTopic.Ascend(func(r *Retained) bool {
		s.drop(r.key)
		return true
	})
	set.size = RetainedSize{}
	set.init()
}

// RetainedSize returns how much the virtual host retains.
func (v *VHost) RetainedSize() RetainedSize {
	v.retained.mu.RLock()
	defer v.retained.mu.RUnlock()
	return v.retained.size
}

// A RetainedSearch finds, in order of topic and a few at a time, the messages that match a filter.
// There a level "+" stands for any one level and a last level "#" for any number,
// but a topic that starts with "$" matches no filter that starts with either.
type RetainedSearch struct {
	Filter string
	// Done says that there are no more.
	Done bool

	from string
}

// What one step of a search may look at and find.
const (
	searchStepTopics = 1024
	searchStepBytes  = 256 << 10
)

// Step appends the next messages, which may be none.
func (search *RetainedSearch) Step(found []*Retained, v *VHost, now int64) []*Retained {
	set := &v.retained
	set.mu.RLock()
	defer set.mu.RUnlock()
	for topics, bytes := 0, int64(0); !search.Done && topics < searchStepTopics && bytes < searchStepBytes; {
		search.Done = true
		set.byTopic.AscendGreaterOrEqual(&Retained{Topic: search.from}, func(r *Retained) bool {
			matches, next := compareTopic(search.Filter, r.Topic)
			if topics++; matches && !r.hasExpired(now) {
				found, bytes = append(found, r), bytes+r.size()
			}
			if matches && topics < searchStepTopics && bytes < searchStepBytes {
				return true
			}
			if matches {
				next = r.Topic + "\x00"
			}
			search.from, search.Done = next, next == ""
			return false
		})
	}
	return found
}

// compareTopic reports whether a topic matches a filter. If not, it returns a later
// string before which no other topic does, or nothing if no later topic does.
func compareTopic(filter, topic string) (matches bool, next string) {
	if topic[0] == '$' && (filter[0] == '+' || filter[0] == '#') {
		return false, "%"
	}
	// past returns the first string after all that start with the levels before at.
	past := func(at int) string {
		if at == 0 {
			return ""
		}
		return topic[:at-1] + "0" // which follows the slash
	}
	at := 0
	for wanted := range strings.SplitSeq(filter, "/") {
		if wanted == "#" {
			return true, ""
		}
		if at > len(topic) {
			return false, topic + "\x00"
		}
		switch level, _, _ := strings.Cut(topic[at:], "/"); {
		case wanted == "+" || wanted == level:
			at += len(level) + 1
		case topic[at:] < wanted:
			return false, topic[:at] + wanted
		case topic[at:] < wanted+"/":
			return false, topic[:at] + wanted + "/"
		default:
			return false, past(at)
		}
	}
	if at > len(topic) {
		return true, ""
	}
	return false, past(at)
}
