// Package cli holds what the command-line tools in the packages below it
// share: a client of the management HTTP API, and safe reading and printing.
// A tool runs on its caller's goroutine and keeps no state between runs.
package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Tool is a command line, such as rabbitmqctl's.
type Tool interface {
	// Run carries out args and returns the exit code.
	Run(ctx context.Context, env Env, args []string) int
	// Complete returns the words that may follow args.
	Complete(args []string) []string
}

// Env is the process around a tool.
type Env struct {
	Name           string // as the user typed it, such as "lepus ctl"
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// maxInput bounds a file, standard input and an answer of the API.
const maxInput = 1 << 30

// ReadAll is [io.ReadAll] with a bound.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxInput+1))
	if len(data) > maxInput {
		return nil, errors.New("the input is larger than 1 GiB")
	}
	return data, err
}

// ByteOrderMark is what some editors put at the start of a text file.
const ByteOrderMark = "\ufeff"

// ReadText reads a file, or standard input for "-", without its byte-order mark.
func (e Env) ReadText(path string) ([]byte, error) {
	input := e.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	text, err := ReadAll(input)
	return bytes.TrimPrefix(text, []byte(ByteOrderMark)), err
}

// WriteFile writes a file, or standard output for "-". A new file is private,
// since definitions hold password hashes.
func (e Env) WriteFile(path string, data []byte) error {
	if path == "-" {
		_, err := e.Stdout.Write(data)
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// Printable writes control characters as octal escapes, so that a name cannot
// break a table or command a terminal.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			fmt.Fprintf(&out, `\%03o`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Println prints text, of whose control characters only the line ends act.
func Println(w io.Writer, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Fprintln(w, Printable(line))
	}
}

// Widths returns that of each column of a table, which has at least one line.
func Widths(lines [][]string) []int {
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	return widths
}

// Padded works for any width, whereas fmt gives up above a million, which a payload or a parameter can be.
func Padded(text string, width int) string {
	return text + strings.Repeat(" ", width-utf8.RuneCountInString(text))
}

// ParseJSON decodes one JSON value, and keeps every digit of its numbers.
func ParseJSON(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("text follows the JSON value")
	}
	return nil
}

// JSON returns value on one line if indent is empty. It takes only what [ParseJSON] can give,
// and collections of the same, which always encode.
func JSON(value any, indent string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value)
	return strings.TrimSuffix(out.String(), "\n")
}

var placeholder = regexp.MustCompile(`\{[a-z_-]+\}`)

// Expand replaces each {name} of template with value(name).
func Expand(template string, value func(name string) string) string {
	return placeholder.ReplaceAllStringFunc(template, func(match string) string { return value(match[1 : len(match)-1]) })
}
