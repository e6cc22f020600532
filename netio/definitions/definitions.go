// Package definitions reads what RabbitMQ writes as JSON about users, virtual hosts, policies and
// topology: whole files, and the single objects that are also the bodies of the HTTP API's requests.
//
// It runs on its caller's goroutine. A file is first rehearsed on a copy of the metadata, so
// a fault in it changes nothing. Writing a file is a listing like any other, and so is the API's.
package definitions

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// mostBytes bounds what does not come over the network, where the settings do.
const mostBytes = 1 << 30

// Import adds one file to the broker or, if a virtual host is named, what the file has for one.
func Import(engine *shard.Group, text []byte, vhost, passwordHashing string, log *slog.Logger) error {
	p := newPlan(engine.State, passwordHashing)
	if err := p.add(text, vhost); err != nil {
		return faultf("%s", err)
	}
	return p.carryOut(engine, log)
}

// Load imports files, and the files of directories in order of name, all or none.
func Load(engine *shard.Group, paths []string, passwordHashing string, log *slog.Logger) error {
	p, err := planFiles(engine.State, paths, passwordHashing)
	if err != nil {
		return err
	}
	return p.carryOut(engine, log.With("paths", paths))
}

// Check reports the fault that [Load] would find at a first start.
func Check(state *meta.State, paths []string, passwordHashing string) error {
	_, err := planFiles(state, paths, passwordHashing)
	return err
}

func planFiles(state *meta.State, paths []string, passwordHashing string) (*plan, error) {
	files, err := filesOf(paths)
	if err != nil {
		return nil, fmt.Errorf("find the definitions: %w", err)
	}
	p := newPlan(state, passwordHashing)
	for _, path := range files {
		if err := p.addFile(path); err != nil {
			return nil, fmt.Errorf("import the definitions in %s: %w", path, err)
		}
	}
	return p, nil
}

// filesOf passes over hidden files and inner directories, which a mounted ConfigMap has.
func filesOf(paths []string) (files []string, err error) {
	isDir := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir() // opening it will tell of an error
	}
	for _, path := range paths {
		if !isDir(path) {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if file := filepath.Join(path, entry.Name()); !strings.HasPrefix(entry.Name(), ".") && !isDir(file) {
				files = append(files, file)
			}
		}
	}
	return files, nil
}

func (p *plan) addFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := Read(file)
	if err != nil {
		return err
	}
	return p.add(text, "")
}

// Read returns the text of definitions from a trusted source.
func Read(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, mostBytes+1))
	if len(text) > mostBytes {
		return nil, fmt.Errorf("the definitions are longer than %d bytes", mostBytes)
	}
	return text, err
}
