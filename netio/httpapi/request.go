package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lepusmq/lepus/netio/definitions"
)

// smallBodyBytes of a body are read at once. Larger ones take turns.
const smallBodyBytes = 16 << 10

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
		if err := c.await(c.bodies, size); err != nil {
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
	return definitions.Reword(json.Unmarshal(body, into))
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
