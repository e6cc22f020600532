package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lepusmq/lepus/engine/meta"
)

// smallBodyBytes of a body are read at once. Larger ones take turns.
const smallBodyBytes = 16 << 10

// mostBodyBytes is how much those may have together. Decoding one takes several times its size.
func (s *Server) mostBodyBytes() int64 { return s.TotalMemory / 32 }

// awaitRoom holds room for a body until the request is answered. One that is larger than all the room takes all.
func (c *call) awaitRoom(size int64) error {
	size = min(size, c.mostBodyBytes())
	ctx, cancel := context.WithTimeout(c.ctx, transferTime/4*3)
	defer cancel()
	if c.bodies.Acquire(ctx, size) != nil {
		return meta.Errorf(meta.Exhausted, "too many large requests at once")
	}
	c.bodyBytes += size
	return nil
}

// body returns the request's body, without any byte-order mark.
func (c *call) body() ([]byte, error) {
	limit := c.Settings.Management.MaxBodyBytes
	reader := http.MaxBytesReader(c.w, c.r.Body, int64(limit))
	body, err := io.ReadAll(io.LimitReader(reader, smallBodyBytes))
	if err == nil && len(body) == smallBodyBytes {
		size := int64(limit)
		if c.r.ContentLength >= 0 {
			size = min(size, c.r.ContentLength)
		}
		if err := c.awaitRoom(size); err != nil {
			return nil, err
		}
		body, err = io.ReadAll(io.MultiReader(bytes.NewReader(body), reader))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, badRequest("Exceeded HTTP request body size limit of %d bytes (management.http.max_body_size)", limit)
	} else if err != nil {
		return nil, badRequest("cannot read the request's body")
	}
	return bytes.TrimPrefix(body, []byte("\uFEFF")), nil
}

// decode reads a JSON object, which must have the required keys. No body is an empty object.
func (c *call) decode(into any, required ...string) error {
	body, err := c.body()
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	var present map[string]json.RawMessage
	// encoding/json would replace bytes that are not UTF-8, and so change a payload, a key or a password.
	if !utf8.Valid(body) || json.Unmarshal(body, &present) != nil {
		return badRequest("not_json")
	}
	var missing []string
	for _, key := range required {
		if value := present[key]; value == nil || string(value) == "null" {
			missing = append(missing, fmt.Sprintf("{key_missing,%s}", key))
		}
	}
	if missing != nil {
		return badRequest("[%s]", strings.Join(missing, ","))
	}
	err = json.Unmarshal(body, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return badRequest("%s cannot be of type %s", wrong.Field, wrong.Value)
	}
	return err
}

// A flag is a boolean that may come in quotes, as rabbitmqadmin sends it.
type flag bool

// UnmarshalJSON implements [json.Unmarshaler].
func (f *flag) UnmarshalJSON(text []byte) error {
	switch word := strings.Trim(string(text), `"`); word {
	case "true", "false", "null":
		*f = word == "true"
		return nil
	}
	return badRequest("not_boolean: %.40s", text)
}

// An integer may likewise come in quotes.
type integer int64

// UnmarshalJSON implements [json.Unmarshaler].
func (i *integer) UnmarshalJSON(text []byte) error {
	n, err := strconv.ParseInt(strings.Trim(string(text), `"`), 10, 64)
	if err != nil && string(text) != "null" {
		return badRequest("not_integer: %.40s", text)
	}
	*i = integer(n)
	return nil
}

// A tagList is an array, or a string with commas.
type tagList []string

// UnmarshalJSON implements [json.Unmarshaler].
func (t *tagList) UnmarshalJSON(text []byte) error {
	var joined string
	var list []string
	if json.Unmarshal(text, &list) == nil {
		joined = strings.Join(list, ",")
	} else if json.Unmarshal(text, &joined) != nil {
		return badRequest("tags must be a string or an array of strings")
	}
	*t = tagList{}
	for tag := range strings.SplitSeq(joined, ",") {
		if tag = strings.TrimSpace(tag); tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}

// checkShort accepts what AMQP can carry as a name or a routing key.
func checkShort(what, text string) error {
	if len(text) > math.MaxUint8 {
		return badRequest("%s is longer than 255 bytes", what)
	}
	return nil
}

// isSet reports whether the query has a parameter that is true.
func (c *call) isSet(name string) bool { return c.query.Get(name) == "true" }

// count returns a parameter of the query that cannot be negative.
func (c *call) count(name string, fallback int) (int, error) {
	if !c.query.Has(name) {
		return fallback, nil
	}
	n, err := strconv.ParseUint(c.query.Get(name), 10, 62)
	if err != nil {
		return 0, badRequest("%s must be a whole number", name)
	}
	return int(n), nil
}
