package lepus

import (
	"cmp"
	"os"

	"github.com/lepusmq/lepus/tuning"
)

// Inspect says what on this host would cost latency to a broker with that
// configuration, in the process with that ID or, for 0, in this one. It changes nothing.
func Inspect(config Config, pid int) (string, error) {
	s, err := config.settings()
	if err != nil {
		return "", err
	}
	report, err := tuning.Inspect(tuning.Host{Root: os.DirFS("/"), PID: pid, DataDir: cmp.Or(config.DataDir, os.TempDir()), TimeSync: tuning.TimeSync}, s)
	if err != nil {
		return "", err
	}
	return report.String(), nil
}
