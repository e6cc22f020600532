package lepus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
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

// controlSocket is the file in the data directory on which the API is served with no login.
const controlSocket = "ctl.sock"

// A privateListener removes its socket's file when it closes.
type privateListener struct {
	net.Listener
	path string
}

func (l privateListener) Close() error {
	_ = os.Remove(l.path)
	return l.Listener.Close()
}

// listenPrivately opens the control socket of a data directory, whose lock says that any file of that name is stale.
func listenPrivately(dataDir string) (_ net.Listener, err error) {
	path := filepath.Join(dataDir, controlSocket)
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	address := &unix.SockaddrUnix{Name: path}
	if len(path) >= len(unix.RawSockaddrUnix{}.Path) { // too long for an address, so go by the directory's descriptor
		dir, err := os.Open(dataDir)
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		address.Name = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), controlSocket)
	} else if path[0] == '@' { // which would mean the abstract namespace, where anyone may connect
		address.Name = "./" + path
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), path)
	defer socket.Close()
	// Nobody can connect before listen, so the mode is set in time, whatever the umask.
	if err := errors.Join(unix.Bind(fd, address), os.Chmod(path, 0o600), unix.Listen(fd, unix.SOMAXCONN)); err != nil {
		return nil, err
	}
	listener, err := net.FileListener(socket)
	return privateListener{listener, path}, err
}
