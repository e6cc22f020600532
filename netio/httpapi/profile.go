package httpapi

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"time"
)

const longestProfileSeconds = 300

// profile serves what go tool pprof asks for. Importing net/http/pprof would also
// put that, with no login, on the default mux of any program that embeds the broker.
func (c *call) profile() (any, error) {
	var out bytes.Buffer
	var err error
	contentType := "application/octet-stream"
	switch name := c.arg("profile"); {
	case name == "":
		profiles := []object{{{"name", "profile"}}, {{"name", "trace"}}}
		for _, p := range pprof.Profiles() {
			profiles = append(profiles, object{{"name", p.Name()}})
		}
		return profiles, nil
	case name == "profile":
		err = c.record(&out, 30, pprof.StartCPUProfile, pprof.StopCPUProfile)
	case name == "trace":
		err = c.record(&out, 1, trace.Start, trace.Stop)
	case pprof.Lookup(name) == nil:
		err = errNotFound
	case c.query.Has("seconds"):
		err = badRequest("only profile and trace take seconds")
	default:
		debug, badDebug := c.count("debug", 0)
		gc, badGC := c.count("gc", 0)
		if err := cmp.Or(badDebug, badGC); err != nil {
			return nil, err
		}
		if gc > 0 {
			runtime.GC()
		}
		if debug > 0 {
			contentType = "text/plain; charset=utf-8"
		}
		err = pprof.Lookup(name).WriteTo(&out, debug)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = out.WriteTo(w)
	}), err
}

func (c *call) record(out io.Writer, usualSeconds int, start func(io.Writer) error, stop func()) error {
	seconds, err := c.count("seconds", usualSeconds)
	if err != nil || seconds > longestProfileSeconds {
		return badRequest("seconds must be from 0 to %d", longestProfileSeconds)
	}
	if c.query.Has("debug") || c.query.Has("gc") {
		return badRequest("profile and trace take only seconds")
	}
	if err := start(out); err != nil {
		return &problem{http.StatusConflict, "conflict", err.Error()}
	}
	defer stop()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-c.ctx.Done():
	}
	return nil
}
