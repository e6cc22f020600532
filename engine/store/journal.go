package store

import "fmt"

// A journal is a file that grows by batches, a frame for each: a log or the catalog.
//
// A frame's first note is how much of the file had been synced when it was
// written. That tells a torn tail from damage: a bad place is damage if a later
// frame says that it had been synced. The second note is 1 in a log's last frame.
type journal struct {
	file           File
	marker         marker
	offset, synced int64
	size           int64
}

// spareBytes is how far a journal's file is kept ahead of its end when there is
// time. Writing there needs no new blocks, which is faster and works on a full disk.
const spareBytes = 32 << 10

// newJournal makes a journal that starts with those frames.
func (s *Store) newJournal(spare, name string, frames ...[]byte) (*journal, error) {
	j := &journal{marker: newMarker()}
	data := j.marker.appendFileHeader(nil)
	for _, b := range frames {
		// The file gets its name only once all of it is synced.
		j.marker.seal(b, [3]uint64{uint64(len(data))})
		data = append(data, b...)
	}
	j.offset, j.synced = int64(len(data)), int64(len(data))
	var err error
	if j.file, err = s.install(spare, name, data); err != nil {
		return nil, err
	}
	if j.size, err = j.file.Size(); err != nil {
		j.close()
		return nil, err
	}
	return j, nil
}

// append writes the frame that b holds. After an error, it may be called again with the same.
func (j *journal) append(b []byte, sync, last bool) error {
	notes := [3]uint64{uint64(j.synced)}
	if last {
		notes[1] = 1
	}
	j.marker.seal(b, notes)
	if _, err := j.file.WriteAt(b, j.offset); err != nil {
		return err
	}
	if sync {
		if err := j.file.Sync(); err != nil && j.synced < j.offset {
			return final(err) // it may have cost earlier frames, which a retry does not write
		} else if err != nil {
			return err
		}
		j.synced = j.offset + int64(len(b))
	}
	j.offset += int64(len(b))
	j.size = max(j.size, j.offset)
	return nil
}

// vouch writes an empty frame, which the next batch overwrites, so that damage
// to the last batch is not taken for a torn tail. Nothing depends on its success.
func (j *journal) vouch() {
	var header [frameHeaderSize]byte
	b := header[:]
	if j.size < j.offset+spareBytes {
		b = make([]byte, 2*spareBytes)
	}
	j.marker.seal(b[:frameHeaderSize], [3]uint64{uint64(j.synced)})
	if _, err := j.file.WriteAt(b, j.offset); err == nil {
		j.size = max(j.size, j.offset+int64(len(b)))
	}
}

func (j *journal) close() {
	if j != nil {
		_ = j.file.Close()
	}
}

// readJournal gives each batch of a journal's file to apply, which reports whether
// it could decode it. It stops at a torn tail, and reports whether it saw a last frame.
func (s *Store) readJournal(name string, file []byte, apply func(offset int64, payload []byte) bool) (ended bool, end int64, err error) {
	m, err := s.readFileHeader(name, file)
	if err = s.tolerate(err); err != nil {
		return false, 0, err
	}
	for end = fileHeaderSize; !ended; {
		f, payload, ok := m.nextFrame(file, end)
		if !ok || f.offset > end && !m.wasSynced(file, end) {
			break
		}
		if f.offset > end {
			err = s.tolerate(s.damage(name, end, fmt.Sprintf("%d bytes fail their checksum", f.offset-end)))
		}
		if err == nil && !apply(f.offset+frameHeaderSize, payload) {
			err = s.tolerate(s.damage(name, f.offset, "a record cannot be decoded"))
		}
		if err != nil {
			return false, 0, err
		}
		ended, end = f.notes[1] == 1, f.end()
	}
	return ended, end, nil
}

func (m marker) wasSynced(file []byte, offset int64) bool {
	for f, _, ok := m.nextFrame(file, offset); ok; f, _, ok = m.nextFrame(file, f.end()) {
		if int64(f.notes[0]) > offset {
			return true
		}
	}
	return false
}
