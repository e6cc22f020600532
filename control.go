package lepus

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"
)

// controlClosingTime is how long requests on the socket have to finish when the broker stops.
const controlClosingTime = 2 * time.Second

// serveControl answers on the socket in the data directory, which outlasts the app.
func (b *Broker) serveControl(listener net.Listener) (stop func() error) {
	mux := http.NewServeMux()
	for route, operation := range map[string]func(*http.Request) error{
		"POST /api/app/stop":               func(*http.Request) error { return b.StopApp() },
		"POST /api/app/start":              func(*http.Request) error { return b.StartApp() },
		"POST /api/app/reset":              func(*http.Request) error { return b.Reset(false) },
		"POST /api/app/force-reset":        func(*http.Request) error { return b.Reset(true) },
		"POST /api/app/join/{node}":        func(r *http.Request) error { return b.JoinCluster(r.PathValue("node")) },
		"POST /api/app/forget-node/{node}": func(r *http.Request) error { return b.ForgetNode(r.PathValue("node")) },
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			if err := operation(r); err != nil {
				answer(w, http.StatusBadRequest, map[string]any{"reason": err.Error()})
			}
		})
	}
	server := &http.Server{
		ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(b.log.Handler(), slog.LevelWarn),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, route := mux.Handler(r); route != "" {
				mux.ServeHTTP(w, r)
			} else if private := b.management.private.Load(); private != nil {
				(*private).ServeHTTP(w, r)
			} else {
				b.answerStopped(w, r)
			}
		}),
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // until it is closed
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), controlClosingTime)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
		serving.Wait()
		return nil
	}
}

// answerStopped is as much of the API as the command line needs to find a node, and to end its process.
func (b *Broker) answerStopped(w http.ResponseWriter, r *http.Request) {
	switch name := b.settings.NodeName; r.Method + " " + r.URL.Path {
	case "GET /api/overview", "GET /api/nodes/" + name:
		answer(w, http.StatusOK, map[string]any{"node": name, "name": name, "os_pid": strconv.Itoa(os.Getpid()), "app_stopped": true})
	case "POST /api/nodes/" + name + "/stop":
		host{b}.Stop()
	default:
		answer(w, http.StatusServiceUnavailable, map[string]any{"reason": errAppStopped.Error()})
	}
}

func answer(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}
