package lepus

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

const sampleMessages = 30

// sampleFiles is a stopped broker's files. Its queue has ten messages in each of two segments, and ten in a log.
func sampleFiles(t *testing.T) map[string][]byte {
	disk := new(storetest.Disk)
	for life := range 3 {
		r := startedOn(t, disk, 0, withCores(1, 0))
		_, ch := r.channel(t)
		must(t, declareDurable(ch, "classic"))
		for i := range sampleMessages / 3 {
			publishConfirmed(t, ch, "", "classic", numbered(life*10+i+1))
		}
		must(t, r.Close())
	}
	return disk.Files()
}

func inDirectory(t *testing.T, files map[string][]byte) Config {
	config := withCores(1, 0)
	config.DataDir = t.TempDir()
	for name, data := range files {
		must(t, os.WriteFile(filepath.Join(config.DataDir, name), data, 0o600))
	}
	return config
}

// holding returns the file and offset at which some bytes are.
func holding(t *testing.T, files map[string][]byte, data []byte) (name string, offset int) {
	for name, file := range files {
		if offset := bytes.Index(file, data); offset >= 0 {
			return name, offset
		}
	}
	t.Fatalf("no file has %q", data)
	return "", 0
}

// contents returns the numbers of a queue's messages, up to any error.
func contents(config Config, queue string) (ids []int, err error) {
	r, err := onDisk(nil, 0, config)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	conn, err := r.dial(context.Background())
	if err != nil {
		return nil, err
	}
	ch, err := conn.Channel()
	for more := err == nil; more; {
		var d amqp.Delivery
		if d, more, err = ch.Get(queue, false); more {
			ids = append(ids, numberOf(d))
		}
	}
	return ids, err
}

func numbersBut(lostFrom, lostTo int) (ids []int) {
	for id := 1; id <= sampleMessages; id++ {
		if id < lostFrom || id > lostTo {
			ids = append(ids, id)
		}
	}
	return ids
}

func TestFlippedByteIsNamedAndSalvageKeepsTheRest(t *testing.T) {
	files := sampleFiles(t)
	// Odd messages do not compress, so their bytes can be found.
	segment, inSegment := holding(t, files, numbered(13).Body[4:20])
	log, inLog := holding(t, files, numbered(23).Body)
	_, inCatalog := holding(t, files, []byte("classic"))
	for _, c := range []struct {
		what, file string
		offset     int
		left       []int
	}{
		{"a block", segment, inSegment, numbersBut(11, 20)},
		{"a segment's header", segment, 14, numbersBut(0, 0)},
		{"a batch", log, inLog, numbersBut(23, 23)},
		{"a log's version", log, 8, numbersBut(0, 0)},
		{"the checkpoint", "checkpoint", 70, numbersBut(0, 0)},
		{"the catalog's header", "catalog", 2, numbersBut(0, 0)},
		{"a definition", "catalog", inCatalog, numbersBut(0, 0)},
	} {
		t.Run(c.what, func(t *testing.T) {
			files[c.file][c.offset] ^= 0x10
			config := inDirectory(t, files)
			files[c.file][c.offset] ^= 0x10

			ids, err := contents(config, "classic")
			named := regexp.MustCompile(regexp.QuoteMeta(c.file) + ` is damaged at offset (\d+)`).FindStringSubmatch(fmt.Sprint(err))
			if named == nil || !slices.Equal(ids, numbersBut(len(ids)+1, sampleMessages)) {
				t.Fatalf("got %v and %v", ids, err)
			}
			if offset, _ := strconv.Atoi(named[1]); offset > c.offset || offset < c.offset-8<<10 {
				t.Errorf("offset %d is damaged, and got %v", c.offset, err)
			}

			var findings string
			count, err := Salvage(config.DataDir, func(finding string) { findings += finding + "\n" })
			if err != nil || count != int64(len(c.left)) || !strings.Contains(findings, c.file) {
				t.Errorf("salvaged %d messages: %v\n%s", count, err, findings)
			}
			queue := "classic"
			if c.what == "a definition" {
				queue = regexp.MustCompile(`salvaged-\d+`).FindString(findings)
			}
			// The queue for orphans has priorities.
			if ids, err = contents(config, queue); queue != "classic" {
				slices.Sort(ids)
			}
			if err != nil || !slices.Equal(ids, c.left) {
				t.Errorf("then got %v and %v", ids, err)
			}
			_, err = Salvage(config.DataDir, func(finding string) { t.Error("a second salvage found ", finding) })
			must(t, err)
		})
	}
}

func TestSalvageWithoutACheckpointKeepsWhatAnEarlierOneCopied(t *testing.T) {
	files := sampleFiles(t)
	first, _ := holding(t, files, numbered(3).Body[4:20])
	files[first][14] ^= 1
	config := inDirectory(t, files)
	for range 2 {
		_, err := Salvage(config.DataDir, func(string) {})
		must(t, err)
		if ids, err := contents(config, "classic"); err != nil || !slices.Equal(ids, numbersBut(0, 0)) {
			t.Fatalf("got %v and %v", ids, err)
		}
		must(t, os.Remove(filepath.Join(config.DataDir, "checkpoint")))
	}
}

func TestNewerFormatIsRefusedWithNothingChanged(t *testing.T) {
	files := sampleFiles(t)
	log, _ := holding(t, files, numbered(23).Body)
	for _, name := range []string{"catalog", "checkpoint", log} {
		newer := maps.Clone(files)
		newer[name] = slices.Clone(files[name])
		binary.LittleEndian.PutUint32(newer[name][8:], store.Version+1)
		binary.LittleEndian.PutUint32(newer[name][20:], crc32.Checksum(newer[name][:20], crc32.MakeTable(crc32.Castagnoli)))
		config := inDirectory(t, newer)

		_, err := Start(config)
		_, salvageErr := Salvage(config.DataDir, func(string) {})
		for _, err := range []error{err, salvageErr} {
			if !strings.Contains(fmt.Sprint(err), fmt.Sprint(name, " has format version ", store.Version+1)) {
				t.Errorf("%s: got %v", name, err)
			}
		}
		entries, err := os.ReadDir(config.DataDir)
		must(t, err)
		if len(entries) != len(newer)+1 { // and the lock
			t.Errorf("%s: the files are now %v", name, entries)
		}
		for file, want := range newer {
			if got, err := os.ReadFile(filepath.Join(config.DataDir, file)); !bytes.Equal(got, want) {
				t.Errorf("%s: %s has changed: %v", name, file, err)
			}
		}
	}
}
