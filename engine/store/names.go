package store

import (
	"fmt"
	"strconv"
	"strings"
)

// The names of files are made of numbers alone, never of what a client chose.
const (
	catalogName    = "catalog"
	checkpointName = "checkpoint"
	logSuffix      = ".wal"
	segmentSuffix  = ".seg"
	spareSuffix    = ".spare"
	// incomingName is a catalog that is on its way from another node.
	incomingName = "catalog.incoming"
)

// logName names a core's log. The epoch grows with each start, and the generation with each roll.
func logName(epoch uint64, core int, generation uint64) string {
	return fmt.Sprintf("%x-%x-%x%s", epoch, core, generation, logSuffix)
}

func spareLogName(core int) string { return fmt.Sprintf("%x%s%s", core, logSuffix, spareSuffix) }

// segmentName names a lane's segment. Serial numbers grow across the whole store.
func segmentName(lane LaneID, serial uint64) string {
	return fmt.Sprintf("%x-%x-%x%s", lane.Queue, lane.Lane, serial, segmentSuffix)
}

// parseName returns the three numbers in the name of a log or a segment, or nil.
func parseName(name, suffix string) (numbers []uint64) {
	stem, ok := strings.CutSuffix(name, suffix)
	for part := range strings.SplitSeq(stem, "-") {
		n, err := strconv.ParseUint(part, 16, 64)
		numbers, ok = append(numbers, n), ok && err == nil
	}
	if !ok || len(numbers) != 3 {
		return nil
	}
	return numbers
}

func isDataFile(name string) bool {
	return parseName(name, logSuffix) != nil || parseName(name, segmentSuffix) != nil
}
