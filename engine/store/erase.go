package store

import (
	"slices"
	"strings"
)

// erasingName marks a directory whose files are being removed, so that a crash does not leave some to be taken for all.
const erasingName = "erasing"

// Erase removes all that a store, which is closed, has in a directory.
func Erase(fs FS) error {
	mark, err := fs.Open(erasingName, true)
	if err != nil {
		return err
	}
	_ = mark.Close() // it is empty
	if err := fs.Sync(); err != nil {
		return err
	}
	_, err = finishErasing(fs)
	return err
}

// finishErasing returns the names that are in the directory afterwards.
func finishErasing(fs FS) ([]string, error) {
	names, err := fs.List()
	if err != nil || !slices.Contains(names, erasingName) {
		return names, err
	}
	for _, name := range names {
		if isStoreFile(strings.TrimSuffix(name, spareSuffix)) || isScratch(name) {
			if err := fs.Remove(name); err != nil {
				return nil, err
			}
		}
	}
	if err = fs.Sync(); err == nil {
		err = fs.Remove(erasingName)
	}
	if err == nil {
		err = fs.Sync()
	}
	if err != nil {
		return nil, err
	}
	return fs.List()
}

func isStoreFile(name string) bool {
	return name == catalogName || name == checkpointName || name == crampedName || isDataFile(name)
}

// isScratch reports whether a file is of no use after a restart.
func isScratch(name string) bool {
	return name == incomingName || strings.HasSuffix(name, logSuffix+spareSuffix)
}
