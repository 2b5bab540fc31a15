package backend

// This file writes loads, stores and atomic operations.

import (
	"fmt"
	"math"

	"github.com/purecuda/purecuda/internal/compiler/ir"
	"github.com/purecuda/purecuda/internal/ptx"
)

// splitAddress writes an address as a value plus an offset that fits an instruction.
func splitAddress(address *ir.Value) (base *ir.Value, offset int64) {
	if base, offset = address.SplitOffset(); math.MinInt32 < offset && offset < math.MaxInt32-16 {
		return base, offset
	}
	return address, 0
}

func (w *writer) address(v *ir.Value) ptx.Address {
	base, offset := splitAddress(v)
	return ptx.Address{Base: w.register(base), Offset: offset}
}

// registerUses counts the uses of each value, apart from those where it becomes
// the base and offset of an instruction.
func (w *writer) registerUses() []int {
	uses := w.Func.UseCounts()
	for v := range w.Func.All {
		if v.Op == ir.Load || v.Op == ir.Store || v.Op == ir.Atomic {
			if base, _ := splitAddress(v.Args[0]); base != v.Args[0] {
				uses[v.Args[0].ID]--
			}
		}
	}
	return uses
}

func spaceSuffix(s ir.Space) string {
	if s.Name() == "" {
		return ""
	}
	return "." + s.Name()
}

func memoryType(t ir.Type, size int64) string {
	if t.IsFloat() {
		return typed("f", t)
	}
	return fmt.Sprintf(".u%d", 8*size)
}

// writeAccess writes one instruction for loads, or stores, of adjacent memory.
func (w *writer) writeAccess(lanes []*ir.Value) {
	first := lanes[0]
	access := first.Aux.(ir.Access)
	address := w.address(first.Args[0])
	var guard ptx.Guard
	if first.Guard() != nil {
		guard.Predicate = w.register(first.Guard())
	}
	if guard.Predicate != "" && first.Op == ir.Load && access.Space == ir.Global {
		// The assembler would branch around the load, and then not overlap it with others.
		address, guard = w.addressOrZeros(address, guard.Predicate), ptx.Guard{}
	}

	var registers ptx.Vector
	var suffix string
	for _, v := range lanes {
		if v.Op == ir.Store {
			v = v.Args[1]
		}
		registers, suffix = append(registers, w.register(v)), memoryType(v.Type, access.Size)
		if first.Op == ir.Load && guard.Predicate != "" {
			w.emit("mov"+moveType(v.Type), w.register(v), literal(w.Func.Const(v.Type, 0)))
		}
	}
	data := registers[0]
	if len(lanes) > 1 {
		data, suffix = registers, fmt.Sprintf(".v%d.b%d", len(lanes), 8*access.Size)
	}
	if suffix = spaceSuffix(access.Space) + access.Qualifiers + suffix; first.Op == ir.Load {
		w.emit("ld"+suffix, data, address).Guard = guard
	} else {
		w.emit("st"+suffix, address, data).Guard = guard
	}
}

var zeros = &ir.Variable{Name: "zeros", Space: ir.Global, Size: 16, Align: 16}

// addressOrZeros returns a global address if the predicate holds, and else that of zeros.
func (w *writer) addressOrZeros(address ptx.Address, predicate ptx.Name) ptx.Address {
	chosen := w.temp(ir.I64)
	w.emit("add.s64", chosen, address.Base, ptx.Int(address.Offset))
	w.emit("selp.b64", chosen, chosen, w.register(w.Func.Leaf(ir.Symbol, ir.I64, zeros)), predicate)
	return ptx.Address{Base: chosen}
}

// writeAtomic uses the standard mapping of sequential consistency to PTX: a fence,
// and then an operation that acquires.
func (w *writer) writeAtomic(v *ir.Value, used bool) {
	info := v.Aux.(ir.AtomicInfo)
	scope, order := ".gpu", ".relaxed"
	if info.Space == ir.Shared {
		scope = ".cta"
	}
	if !info.Relaxed {
		w.emit("fence.sc" + scope)
		if used {
			order = ".acquire"
		}
	}
	operands := []ptx.Operand{w.register(v), w.address(v.Args[0])}
	for _, a := range v.Args[1:] {
		operands = append(operands, w.register(a))
	}
	prefix, suffix := order+scope+spaceSuffix(info.Space), typed("b", v.Type)
	if info.Op == "add" {
		suffix = typed("u", v.Type)
	}
	switch {
	case info.Op == "ld":
		w.emit("ld"+prefix+suffix, operands...)
	case info.Op == "st":
		w.emit("st"+prefix+suffix, operands[1:]...)
	case info.Relaxed && info.Op != "exch" && info.Op != "cas":
		w.emit("red"+prefix+"."+info.Op+suffix, operands[1:]...)
	default:
		w.emit("atom"+prefix+"."+info.Op+suffix, operands...)
	}
}
