package httpapi

import (
	"bytes"
	"encoding/json"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// What the API of one node asks of another's. The first two answer in JSON.
const (
	describeNode      shard.Procedure[url.Values, []byte] = "node"
	describeListeners shard.Procedure[bool, []byte]       = "listeners"
)

func (s *Server) answerOthers() {
	describeNode.Handle(s.Engine, func(query url.Values) ([]byte, error) {
		rates, err := readRates(query, s.latest.Load())
		if err != nil {
			return nil, err
		}
		node, err := (&call{Server: s, state: s.Engine.State, query: query, rates: rates}).node()
		text, _ := node.MarshalJSON() // never fails
		return text, err
	})
	describeListeners.Handle(s.Engine, func(bool) ([]byte, error) { return json.Marshal(s.listeners()) })
}

// fromJSON returns what another node has written as this one would have made it.
func fromJSON(text []byte) any {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // leaves nil
	return fromDecoded(value)
}

func fromDecoded(value any) any {
	switch v := value.(type) {
	case map[string]any:
		o := object{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			o = append(o, member{key, fromDecoded(v[key])})
		}
		return o
	case []any:
		for i := range v {
			v[i] = fromDecoded(v[i])
		}
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		f, _ := v.Float64() // it is a number
		return rate(f)
	}
	return value
}

func (s *Server) nodeName(id link.NodeID) string {
	if m := s.Engine.State.Member(id); m != nil && id != s.Engine.State.Self {
		return m.Name
	}
	return s.Settings.NodeName
}

func (s *Server) nodeNames(ids []link.NodeID) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = s.nodeName(id)
	}
	return names
}

// otherNode returns the other member of the cluster that has a name, or nil.
func (s *Server) otherNode(name string) *meta.Member {
	if name == s.Settings.NodeName {
		return nil
	}
	return s.Engine.State.MemberNamed(name)
}

// showOther takes no text for a node that has not answered.
func showOther(m *meta.Member, text []byte) object {
	if o, answered := fromJSON(text).(object); answered {
		return o
	}
	return object{{"name", m.Name}, {"type", "disc"}, {"running", false}, {"being_drained", false}}
}

func (c *call) otherNodes() (nodes []object) {
	answers := describeNode.CallAll(c.Engine, c.query)
	for _, m := range c.state.Members() {
		if m.ID != c.state.Self {
			nodes = append(nodes, showOther(m, answers[m.ID]))
		}
	}
	return nodes
}

func (c *call) everyListener() []object {
	all, answers := c.listeners(), describeListeners.CallAll(c.Engine, true)
	for _, node := range slices.Sorted(maps.Keys(answers)) {
		theirs, _ := fromJSON(answers[node]).([]any)
		for _, l := range theirs {
			all = append(all, nested(l))
		}
	}
	return all
}

// census has the connections of all nodes, and the rest of this one's.
func (s *Server) census() (shard.Census, error) {
	census, err := s.Engine.Census()
	for _, other := range s.Engine.OtherCensuses() {
		census.Connections = append(census.Connections, other.Connections...)
	}
	return census, err
}

// clusterState says on which nodes a virtual host runs, which is on all that do.
func (s *Server) clusterState() object {
	o := object{{s.Settings.NodeName, "running"}}
	for _, m := range s.Engine.State.Members() {
		if !s.Engine.Reaches(m.ID) {
			o = append(o, member{m.Name, "nodedown"})
		} else if m.ID != s.Engine.State.Self {
			o = append(o, member{m.Name, "running"})
		}
	}
	return o
}

// clusterLinks gives, for each node that this one is linked with, the address at which that listens.
func (s *Server) clusterLinks() []object {
	links := []object{}
	for _, m := range s.Engine.State.Members() {
		if m.ID != s.Engine.State.Self && s.Engine.Reaches(m.ID) {
			host, port, _ := net.SplitHostPort(m.Address) // it has been put together so
			number, _ := strconv.Atoi(port)
			links = append(links, object{{"name", m.Name}, {"peer_addr", host}, {"peer_port", number}})
		}
	}
	return links
}

// online returns the members of a queue that this node reaches.
func (s *Server) online(q *meta.Queue) []link.NodeID {
	return slices.DeleteFunc(slices.Clone(q.Placement().Members), func(id link.NodeID) bool { return !s.Engine.Reaches(id) })
}

// showPlace appends where a queue is.
func (c *call) showPlace(o object, q queueInfo, replicable bool) object {
	p, node := q.Placement(), q.stats.Node
	if !q.stats.Served {
		node = p.Home()
	}
	if o = append(o, member{"node", c.nodeName(node)}); node == c.state.Self {
		o = append(o, member{"core", q.Shard})
	}
	if !replicable && !p.Replicated {
		return o
	}
	var leader any
	if q.stats.Served {
		leader = c.nodeName(node)
	}
	o = append(o, object{{"leader", leader}, {"members", c.nodeNames(p.Members)}, {"online", c.nodeNames(c.online(q.Queue))}}...)
	if q.stats.Lag == nil {
		return o
	}
	lag := object{}
	for _, id := range p.Members {
		if entries, known := q.stats.Lag[id]; known {
			lag = append(lag, member{c.nodeName(id), int64(entries)})
		}
	}
	return append(o, member{"lag", lag})
}
