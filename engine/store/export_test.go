package store

// FileOf returns a file of frames with valid checksums, each with those notes.
func FileOf(notes [3]uint64, payloads ...[]byte) []byte {
	const m = marker(1)
	file := m.appendFileHeader(nil)
	for _, payload := range payloads {
		b := append(beginFrame(nil), payload...)
		m.seal(b, notes)
		file = append(file, b...)
	}
	return file
}

// FramesOf returns the notes and payloads of the frames that a file starts with, and where each ends.
func FramesOf(file []byte) (notes [][3]uint64, payloads [][]byte, ends []int) {
	m := marker(le.Uint64(file[12:]))
	for f, payload, ok := m.readFrame(file[fileHeaderSize:], fileHeaderSize); ok; f, payload, ok = m.readFrame(file[f.end():], f.end()) {
		notes, payloads, ends = append(notes, f.notes), append(payloads, payload), append(ends, int(f.end()))
	}
	return notes, payloads, ends
}

// WithPayload returns a file of one frame with the start of its payload replaced, behind valid checksums.
func WithPayload(file, payload []byte) []byte {
	notes, _, ends := FramesOf(file)
	file = append([]byte(nil), file[:ends[0]]...)
	copy(file[fileHeaderSize+frameHeaderSize:], payload)
	marker(le.Uint64(file[12:])).seal(file[fileHeaderSize:], notes[0])
	return file
}

// UsedItems returns no items, in the buffer that earlier ones of that size have left.
func UsedItems(size int) *Items { return &Items{encoded: make([]byte, 0, size)} }
