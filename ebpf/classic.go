package ebpf

import "golang.org/x/sys/unix"

// Classic BPF reads facts about a packet at negative offsets (linux/filter.h).
const (
	ancillary       = 1<<32 - 0x1000 // SKF_AD_OFF
	ancillaryCPU    = ancillary + 36
	ancillaryRandom = ancillary + 56
)

// classic steers without privileges. Classic BPF has no maps, so the routes
// are compiled into the program, and an update swaps the program atomically.
// Its result is a position in the group, which is the order of joining.
type classic struct {
	listener int // any member stands for the group
	code     []unix.SockFilter
}

func attachClassic(listeners []int, r *routes) (program, error) {
	c := &classic{listener: listeners[0]}
	return c, c.update(r)
}

func (c *classic) update(r *routes) error {
	c.compile(r)
	return unix.SetsockoptSockFprog(c.listener, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF,
		&unix.SockFprog{Len: uint16(len(c.code)), Filter: &c.code[0]})
}

func (c *classic) close() error { return nil }

func (c *classic) compile(r *routes) {
	c.code = c.code[:0]
	c.emit(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, ancillaryCPU)
	for cpu, own := range r.own {
		if own.count == 0 {
			continue
		}
		// A conditional jump spans at most 255 instructions, so it only
		// skips the unconditional one that leads to the next CPU.
		c.code = append(c.code, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(cpu), Jt: 1})
		jump := len(c.code)
		c.emit(unix.BPF_JMP|unix.BPF_JA, 0)
		c.returnOneOf(r.open[own.first:][:own.count])
		c.code[jump].K = uint32(len(c.code) - jump - 1)
	}
	c.returnOneOf(r.open)
}

// returnOneOf emits code that returns one of loops at random.
func (c *classic) returnOneOf(loops []int) {
	last := len(loops) - 1
	if last > 0 {
		c.emit(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, ancillaryRandom)
		c.emit(unix.BPF_ALU|unix.BPF_MOD|unix.BPF_K, uint32(len(loops)))
	}
	for i, loop := range loops {
		if i < last {
			c.code = append(c.code, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(i), Jf: 1})
		}
		c.emit(unix.BPF_RET|unix.BPF_K, uint32(loop))
	}
}

func (c *classic) emit(code uint16, k uint32) {
	c.code = append(c.code, unix.SockFilter{Code: code, K: k})
}
