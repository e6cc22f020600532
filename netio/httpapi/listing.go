package httpapi

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/engine/meta"
)

const (
	usualPageSize   = 100
	largestPageSize = 500
)

// list answers with items as the query wants them: filtered by name, sorted,
// paged and cut to some columns. show appends an item's members to an empty object.
func list[T any](c *call, items []T, show func(object, T) object) (any, error) {
	var scratch object
	return c.listPositions(len(items), func(i int) object {
		scratch = show(scratch[:0], items[i])
		return scratch
	})
}

// listPositions is the part of [list] that is the same for every type.
func (c *call) listPositions(total int, describe func(position int) object) (any, error) {
	count, position := total, func(i int) int { return i }
	if c.query.Get("name") != "" || c.query.Get("sort") != "" {
		chosen, err := c.choose(total, describe)
		if err != nil {
			return nil, err
		}
		count, position = len(chosen), func(i int) int { return chosen[i].position }
	}
	if c.isSet("sort_reverse") {
		forwards := position
		position = func(i int) int { return forwards(count - 1 - i) }
	}
	columns := readColumns(c.query)
	streamOf := func(from, to int) stream {
		return func(yield func(object) bool) {
			for i := from; i < to && yield(columns.keep(describe(position(i)))); {
				i++
			}
		}
	}
	if !c.query.Has("page") {
		return streamOf(0, count), nil
	}
	page, size, err := c.page(count)
	if err != nil {
		return nil, err
	}
	from, to := (page-1)*size, min(page*size, count)
	return withStatus{http.StatusOK, object{
		{"filtered_count", count}, {"item_count", to - from}, {"items", streamOf(from, to)}, {"page", page},
		{"page_count", (count + size - 1) / size}, {"page_size", size}, {"total_count", total},
	}}, nil
}

// listObjects is [list] for objects that are already made.
func (c *call) listObjects(objects []object) (any, error) {
	return list(c, objects, func(o, made object) object { return append(o, made...) })
}

// objectsOf shows each item.
func objectsOf[T any](items []T, show func(object, T) object) []object {
	objects := make([]object, len(items))
	for i, item := range items {
		objects[i] = show(nil, item)
	}
	return objects
}

func (c *call) page(length int) (page, size int, err error) {
	page, pageErr := c.count("page", 1)
	size, sizeErr := c.count("page_size", usualPageSize)
	switch {
	case pageErr != nil || sizeErr != nil || page < 1 || size < 1 || size > largestPageSize:
		err = &problem{http.StatusBadRequest, "invalid_pagination_parameters", fmt.Sprintf("Invalid pagination parameters: page number %d, page size %d", page, size)}
	case page > max(1, (length+size-1)/size):
		err = &problem{http.StatusBadRequest, "page_out_of_range", fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", page, size, length)}
	}
	return page, size, err
}

func (c *call) nameFilter() (meta.Filter, error) {
	wanted := c.query.Get("name")
	if c.isSet("use_regex") {
		return meta.NewFilter("(?i)" + wanted)
	}
	wanted = strings.ToLower(wanted)
	return func(name string) (bool, error) { return strings.Contains(strings.ToLower(name), wanted), nil }, nil
}

// A sortKey counts what is absent as zero.
type sortKey struct {
	text     string
	number   float64
	position int
}

func sortKeyOf(value any, position int) sortKey {
	key := sortKey{position: position}
	switch v := value.(type) {
	case string:
		key.text = v
	case bool:
		key.text = strconv.FormatBool(v)
	case int:
		key.number = float64(v)
	case int64:
		key.number = float64(v)
	case rate:
		key.number = float64(v)
	}
	return key
}

// choose returns the items that the query wants, in its order. Equals keep their own.
func (c *call) choose(count int, describe func(position int) object) (chosen []sortKey, err error) {
	matches, err := c.nameFilter()
	if err != nil {
		return nil, err
	}
	path := c.query.Get("sort")
	for i := range count {
		o := describe(i)
		name, _ := o.find("name").(string)
		if matched, err := matches(name); err != nil {
			return nil, err
		} else if matched {
			chosen = append(chosen, sortKeyOf(o.find(path), i))
		}
	}
	slices.SortFunc(chosen, func(a, b sortKey) int {
		return cmp.Or(strings.Compare(a.text, b.text), cmp.Compare(a.number, b.number), a.position-b.position)
	})
	return chosen, nil
}

// columns are the keys to keep, each with those to keep within it. Nil keeps all.
type columns map[string]columns

func readColumns(query url.Values) columns {
	if query.Get("columns") == "" {
		return nil
	}
	all := columns{}
	for path := range strings.SplitSeq(query.Get("columns"), ",") {
		all.add(strings.TrimSpace(path))
	}
	return all
}

func (wanted columns) add(path string) {
	key, rest, deeper := strings.Cut(path, ".")
	within, known := wanted[key]
	switch {
	case !deeper:
		wanted[key] = nil
	case !known:
		wanted[key] = columns{}
		wanted[key].add(rest)
	case within != nil:
		within.add(rest)
	}
}

func (wanted columns) keep(o object) object {
	if wanted == nil {
		return o
	}
	kept := make(object, 0, min(len(wanted), len(o)))
	for _, m := range o {
		within, ok := wanted[m.key]
		if !ok {
			continue
		}
		if elements, ok := m.value.([]object); ok && within != nil {
			m.value = objectsOf(elements, func(_, element object) object { return within.keep(element) })
		} else if inner := nested(m.value); inner != nil && within != nil {
			m.value = within.keep(inner)
		}
		kept = append(kept, m)
	}
	return kept
}
