package route

import "hash/maphash"

const (
	trieBits  = 4
	trieWidth = 1 << trieBits
)

// The seed keeps clients from choosing keys that collide.
var seed = maphash.MakeSeed()

func hashBytes(key []byte) uint64  { return maphash.Bytes(seed, key) }
func hashString(key string) uint64 { return maphash.String(seed, key) }

// A trie is an immutable hash map. It is empty, or the entries of one hash, or
// a branch on the next bits of the hash, lowest first. A branch always has two
// hashes or more below it, so the shape depends on the contents alone.
type trie[V any] struct {
	branch *[trieWidth]trie[V]
	leaf   *entry[V]
}

type entry[V any] struct {
	hash  uint64
	key   string
	next  *entry[V] // another key with the same hash
	value V
}

func (t trie[V]) empty() bool { return t.branch == nil && t.leaf == nil }

// entries returns the chain of entries with that hash.
func (t trie[V]) entries(hash uint64) *entry[V] {
	for rest := hash; t.branch != nil; rest >>= trieBits {
		t = t.branch[rest%trieWidth]
	}
	if t.leaf == nil || t.leaf.hash != hash {
		return nil
	}
	return t.leaf
}

// find returns the value of a key, which the caller must not change, or nil.
func find[V any, K string | []byte](t trie[V], hash uint64, key K) *V {
	for e := t.entries(hash); e != nil; e = e.next {
		if e.key == string(key) {
			return &e.value
		}
	}
	return nil
}

// put returns t with a copy of *value under the key, or without the key if value is nil.
func (t trie[V]) put(hash uint64, key string, value *V) trie[V] {
	chain := t.entries(hash).without(key)
	if value != nil {
		chain = &entry[V]{hash, key, chain, *value}
	}
	return t.withChain(hash, 0, chain)
}

func (e *entry[V]) without(key string) *entry[V] {
	switch {
	case e == nil:
		return nil
	case e.key == key:
		return e.next
	default:
		return &entry[V]{e.hash, e.key, e.next.without(key), e.value}
	}
}

// withChain replaces the entries of a hash, in a trie that lies shift bits below the root.
func (t trie[V]) withChain(hash uint64, shift uint, chain *entry[V]) trie[V] {
	if t.branch == nil && (t.leaf == nil || t.leaf.hash == hash) {
		return trie[V]{leaf: chain}
	}
	branch := new([trieWidth]trie[V])
	if t.branch != nil {
		*branch = *t.branch
	} else {
		branch[t.leaf.hash>>shift%trieWidth] = t
	}
	child := &branch[hash>>shift%trieWidth]
	*child = child.withChain(hash, shift+trieBits, chain)
	if chain != nil {
		return trie[V]{branch: branch}
	}
	var only trie[V]
	for _, c := range branch {
		switch {
		case c.empty():
		case c.branch != nil || !only.empty():
			return trie[V]{branch: branch}
		default:
			only = c
		}
	}
	return only
}

// each yields every entry, and reports whether yield wanted them all.
func (t trie[V]) each(yield func(string, V) bool) bool {
	for e := t.leaf; e != nil; e = e.next {
		if !yield(e.key, e.value) {
			return false
		}
	}
	if t.branch != nil {
		for _, child := range t.branch {
			if !child.each(yield) {
				return false
			}
		}
	}
	return true
}

// valueOf returns a copy of *p to change, or the zero value if p is nil.
func valueOf[V any](p *V) (v V) {
	if p != nil {
		v = *p
	}
	return v
}
