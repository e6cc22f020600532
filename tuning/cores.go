package tuning

import (
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// maxLoops is the most loops that one broker runs.
const maxLoops = 256

// maxCPUs is the most CPUs that Linux can be built for.
const maxCPUs = 8192

// Plan says where a broker's loops run.
type Plan struct {
	CPUs   []int  // the CPU of each loop; CPUs repeat if loops outnumber them
	Pin    bool   // whether each loop should call PinThread
	Reason string // why, for the log
	// Quota is the cgroup's, in CPUs, or +Inf.
	Quota float64
}

// PlanCores plans a loop for each CPU that the process may use, or as many as
// its cgroup's CPU quota pays for, unless the settings say otherwise.
//
// It reads the calling thread's affinity mask, since the main thread may be
// the pinned loop of another broker. Do not call it from a pinned thread.
func PlanCores(s Settings) (Plan, error) {
	allowed, err := allowedCPUs()
	if err != nil {
		return Plan{}, err
	}
	root := os.DirFS("/")
	quota, err := cpuQuota(root)
	if err != nil {
		return Plan{}, fmt.Errorf("read the cgroup's CPU quota: %w", err)
	}
	return plan(s, readTopology(sysfs{root}, allowed).preferred(allowed), quota), nil
}

// plan takes the CPUs in order of preference, and the quota in CPUs, with +Inf for none.
func plan(s Settings, allowed []int, quota float64) Plan {
	throttled := quota < float64(len(allowed))

	loops, reason := len(allowed), "a loop for each CPU in the affinity mask"
	switch {
	case s.Cores > 0:
		loops, reason = s.Cores, fmt.Sprintf("tuning.cores is %d", s.Cores)
	case min(quota, float64(loops)) > maxLoops:
		loops, reason = maxLoops, "as many loops as a broker can have"
	case throttled:
		loops, reason = int(math.Ceil(quota)), fmt.Sprintf("the cgroup's quota is %.4g CPUs", quota)
	}

	p := Plan{CPUs: make([]int, loops), Reason: reason, Quota: quota}
	for loop := range p.CPUs {
		p.CPUs[loop] = allowed[loop%len(allowed)]
	}
	switch {
	case s.Pin == "true" || s.Pin == "false":
		p.Pin = s.Pin == "true"
		p.Reason += "; tuning.pin is " + s.Pin
	case throttled:
		// A quota means that the CPUs are shared, and a pinned loop cannot
		// move away from a busy neighbour.
		p.Reason += "; not pinned, as the quota is below the CPU set"
	case loops > len(allowed):
		p.Reason += "; not pinned, as loops outnumber CPUs"
	default:
		p.Pin = true
	}
	return p
}

func allowedCPUs() ([]int, error) {
	mask := unix.NewCPUSet(maxCPUs)
	if err := unix.SchedGetaffinityDynamic(0, mask); err != nil {
		return nil, fmt.Errorf("read the CPU affinity mask: %w", err)
	}
	var cpus []int
	for cpu := range maxCPUs {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// PinThread binds the calling thread to one CPU. The goroutine must have
// called runtime.LockOSThread and must end without unlocking, so that the
// runtime retires the thread and no other goroutine inherits the binding.
func PinThread(cpu int) error {
	mask := unix.NewCPUSet(maxCPUs)
	if cpu >= 0 {
		mask.Set(cpu)
	}
	if err := unix.SchedSetaffinityDynamic(0, mask); err != nil {
		return fmt.Errorf("pin a thread to CPU %d: %w", cpu, err)
	}
	return nil
}
