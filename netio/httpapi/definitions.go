package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"mime/multipart"
	"os"
	"path/filepath"
	"strings"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// mostDefinitionBytes bounds what does not come over the network, where the settings do.
const mostDefinitionBytes = 1 << 30

// LoadDefinitions imports files, and the files of directories in order of name.
// A fault in any of them changes nothing. It is for before a [Server] is made.
func LoadDefinitions(engine *shard.Group, paths []string, passwordHashing string, log *slog.Logger) error {
	p, err := planFiles(engine.State, paths, passwordHashing)
	if err != nil {
		return err
	}
	return p.carryOut(engine, log.With("paths", paths))
}

// CheckDefinitions reports the fault that [LoadDefinitions] would find at a first start.
func CheckDefinitions(state *meta.State, paths []string, passwordHashing string) error {
	_, err := planFiles(state, paths, passwordHashing)
	return err
}

func planFiles(state *meta.State, paths []string, passwordHashing string) (*plan, error) {
	files, err := definitionFiles(paths)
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

// definitionFiles passes over hidden files and inner directories, which a mounted ConfigMap has.
func definitionFiles(paths []string) (files []string, err error) {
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
	text, err := readDefinitions(file)
	if err != nil {
		return err
	}
	return p.add(text, "")
}

func readDefinitions(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, mostDefinitionBytes+1))
	if len(text) > mostDefinitionBytes {
		return nil, fmt.Errorf("the definitions are longer than %d bytes", mostDefinitionBytes)
	}
	return text, err
}

func (c *call) importDefinitions() (any, error) {
	text, err := c.upload()
	if err != nil {
		return nil, badRequest("%s", err)
	}
	c.edits.Lock()
	defer c.edits.Unlock()
	p := newPlan(c.state, c.Settings.PasswordHashing)
	if err := p.add(text, c.arg("vhost")); err != nil {
		return nil, badRequest("%s", err)
	}
	return noContent, p.carryOut(c.Engine, c.Log.With("user", c.user.Name))
}

// upload returns the body or, if that is a form, its part named "file".
func (c *call) upload() ([]byte, error) {
	if c.private {
		return readDefinitions(c.r.Body)
	}
	body, err := c.body()
	kind, parameters, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	if err != nil || kind != "multipart/form-data" {
		return body, err
	}
	for form := multipart.NewReader(bytes.NewReader(body), parameters["boundary"]); ; {
		switch part, err := form.NextPart(); {
		case errors.Is(err, io.EOF):
			return nil, errors.New("the form has no part named 'file'")
		case err != nil:
			return nil, errors.New("the form is malformed")
		case part.FormName() == "file":
			return io.ReadAll(part)
		}
	}
}
