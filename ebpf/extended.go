package ebpf

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// The routes are the only value of an array map, so one system call replaces
// them however many CPUs there are. The value is made of native 32-bit words:
//
//	| span of CPU 0 | ... | span of the last CPU | span of any other | open loops ... |
//
// A span holds first<<16 | count and is never empty. The kernel copies a new
// value in without a lock, so a connection may meet half of each version. The
// worst that can do is to pick a less suitable loop.
const (
	wordSize  = 4
	countBits = 16
	skPass    = 1 // SK_PASS: use the selected socket or, if there is none, the hash
)

// extended is an SK_REUSEPORT program. The listeners keep the program alive
// and the program keeps its maps, so only the map that changes stays open.
type extended struct {
	routes *ebpf.Map
	value  []byte
}

func attachExtended(listeners []int, r *routes) (program, error) {
	sockets, err := ebpf.NewMap(&ebpf.MapSpec{
		Name: "lepus_sockets", Type: ebpf.ReusePortSockArray,
		KeySize: wordSize, ValueSize: 8, MaxEntries: uint32(len(listeners)),
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = sockets.Close() }()
	for loop, fd := range listeners {
		if err := sockets.Put(uint32(loop), uint64(fd)); err != nil {
			return nil, fmt.Errorf("register listener %d: %w", loop, err)
		}
	}

	e := &extended{value: make([]byte, wordSize*(len(r.own)+1+len(listeners)))}
	e.routes, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "lepus_routes", Type: ebpf.Array,
		KeySize: wordSize, ValueSize: uint32(len(e.value)), MaxEntries: 1,
	})
	if err != nil {
		return nil, err
	}
	if err := e.load(listeners[0], sockets, r); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

func (e *extended) load(listener int, sockets *ebpf.Map, r *routes) error {
	if err := e.update(r); err != nil {
		return err
	}
	loaded, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "lepus_steer", Type: ebpf.SkReuseport,
		Instructions: instructions(e.routes.FD(), sockets.FD(), int32(len(r.own)), int32(len(r.cpus))),
	})
	if err != nil {
		return err
	}
	defer func() { _ = loaded.Close() }()
	if err := unix.SetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_EBPF, loaded.FD()); err != nil {
		return fmt.Errorf("attach the program: %w", err)
	}
	return nil
}

// instructions needs no type information, so loading it reads no kernel BTF.
func instructions(routesFD, socketsFD int, cpus, loops int32) asm.Instructions {
	const (
		context = asm.R6
		table   = asm.R7
		route   = asm.R8
		key     = -wordSize // a stack slot
	)
	return asm.Instructions{
		asm.Mov.Reg(context, asm.R1),

		// table = routes[0]
		asm.StoreImm(asm.RFP, key, 0, asm.Word),
		asm.LoadMapPtr(asm.R1, routesFD),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, key),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.Mov.Reg(table, asm.R0),

		// route = table[min(this CPU, cpus)]
		asm.FnGetSmpProcessorId.Call(),
		asm.JLE.Imm(asm.R0, cpus, "known"),
		asm.Mov.Imm(asm.R0, cpus),
		asm.Mul.Imm(asm.R0, wordSize).WithSymbol("known"),
		asm.Add.Reg(asm.R0, table),
		asm.LoadMem(route, asm.R0, 0, asm.Word),

		// R0 = route.first + random % route.count
		asm.FnGetPrandomU32.Call(),
		asm.Mov.Reg(asm.R1, route),
		asm.And.Imm(asm.R1, 1<<countBits-1),
		asm.Mod.Reg32(asm.R0, asm.R1),
		asm.RSh.Imm(route, countBits),
		asm.Add.Reg(asm.R0, route),
		asm.JGE.Imm(asm.R0, loops, "pass"),

		// Select sockets[open loop number R0].
		asm.Add.Imm(asm.R0, cpus+1),
		asm.Mul.Imm(asm.R0, wordSize),
		asm.Add.Reg(asm.R0, table),
		asm.LoadMem(asm.R0, asm.R0, 0, asm.Word),
		asm.StoreMem(asm.RFP, key, asm.R0, asm.Word),
		asm.Mov.Reg(asm.R1, context),
		asm.LoadMapPtr(asm.R2, socketsFD),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, key),
		asm.Mov.Imm(asm.R4, 0),
		asm.FnSkSelectReuseport.Call(),

		asm.Mov.Imm(asm.R0, skPass).WithSymbol("pass"),
		asm.Return(),
	}
}

func (e *extended) update(r *routes) error {
	words := e.value[:0]
	put := func(word int) { words = binary.NativeEndian.AppendUint32(words, uint32(word)) }
	all := span{0, len(r.open)}
	for _, route := range r.own {
		if route.count == 0 {
			route = all
		}
		put(route.first<<countBits | route.count)
	}
	put(all.count)
	for _, loop := range r.open {
		put(loop)
	}
	return e.routes.Put(uint32(0), e.value)
}

func (e *extended) close() error { return e.routes.Close() }
