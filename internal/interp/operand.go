package interp

import (
	"strings"

	"github.com/purecuda/purecuda/internal/interp/alu"
	"github.com/purecuda/purecuda/internal/ptx"
)

// lanes is a row: one value for each thread of a warp. As in package alu, the
// bits above a value's type mean nothing, and a predicate is the lowest bit. A
// vector register has a row for each element, and a .b128 register has two.
type lanes = alu.Lanes

// operand is the index of a row in the running function's frame, or if it is
// negative, the complement of an index in Kernel.constants.
type operand int32

// registerUse follows how a function uses its registers.
type registerUse struct {
	basicBlock int
	// home is, for each row, the basic block in which it is always written before
	// it is read, or else -1. It is 0 before the first use.
	home     []int
	everRead []bool

	temporaries []operand // rows that each instruction may use afresh
	usedTemps   int
	carryRow    operand
	hasCarry    bool

	reads, writes []operand // of the current instruction
	transfer      transfer
}

func (d *decoder) newRow() operand {
	d.fn.registers++
	d.home, d.everRead = append(d.home, 0), append(d.everRead, false)
	return operand(d.fn.registers - 1)
}

func (d *decoder) temporary() operand {
	if d.usedTemps == len(d.temporaries) {
		d.temporaries = append(d.temporaries, d.newRow())
	}
	d.usedTemps++
	return d.temporaries[d.usedTemps-1]
}

func (d *decoder) startInstruction() {
	for _, o := range d.reads { // those of the function's parameters
		d.home[o], d.everRead[o] = -1, true
	}
	d.reads, d.writes, d.usedTemps, d.transfer = nil, nil, 0, transfer{}
}

func (d *decoder) endInstruction() {
	here := d.basicBlock + 1
	for _, o := range d.reads {
		if d.everRead[o] = true; d.home[o] != here {
			d.home[o] = -1
		}
	}
	for _, o := range d.writes {
		if d.home[o] == 0 && !d.next.guarded {
			d.home[o] = here
		}
	}
	if len(d.writes) > 0 {
		d.recordTransfer()
	}
	d.reads = nil
}

func (d *decoder) unsetRegisters() (rows []operand) {
	for o, home := range d.home {
		if home < 0 {
			rows = append(rows, operand(o))
		}
	}
	return rows
}

// register returns the rows that a name stands for, or nil if it is no register.
func (d *decoder) register(name ptx.Name) []operand {
	base, selector := name.Split()
	v := d.scope.variable(base)
	if v == nil || v.Space != ptx.Reg {
		return nil
	}
	rows := make([]operand, max(v.Lanes, v.Type.Size()/8, 1))
	for i := range rows {
		if !v.hasRows {
			v.first = d.newRow() - operand(i)
		}
		rows[i] = v.first + operand(i)
	}
	v.hasRows = true
	if len(selector) != 1 { // none, or one that a video instruction interprets
		return rows
	}
	element := strings.Index("xyzwrgba", selector) % 4
	if element < 0 || element >= len(rows) {
		d.refuse("%s has no element %s", base, selector)
	}
	return rows[element : element+1]
}

// source decodes an operand that is read as one value of type t.
func (d *decoder) source(o ptx.Operand, t ptx.Type) operand {
	if bits, ok := alu.Constant(o, t); ok {
		return d.constant(bits)
	}
	switch o := o.(type) {
	case ptx.Name:
		if rows := d.register(o); len(rows) == 1 {
			d.reads = append(d.reads, rows[0])
			return rows[0]
		}
		if read := d.special(o); read != nil {
			return d.specialRow(o, read)
		}
		return d.symbol(o, 0)
	case ptx.Symbol:
		return d.symbol(o.Name, o.Offset)
	case ptx.Negated:
		d.require(d.in.Opcode == "vmad") // which negates it
		return d.source(o.Name, t)
	case ptx.Not:
		p := d.source(o.Name, ptx.Pred)
		return d.computed(func(w *warp, lane int) uint64 { return ^w.row(p)[lane] })
	case ptx.Element:
		_, address := d.element(o)
		return address
	case ptx.Vector:
		if len(o) == 1 {
			return d.source(o[0], t)
		}
	}
	d.refuse("%s cannot read %s", d.in.Mnemonic(), ptx.Format(o))
	return 0
}

// computed returns a row that is filled in just before the instruction runs.
func (d *decoder) computed(value func(w *warp, lane int) uint64) operand {
	result := d.temporary()
	d.prepare(func(w *warp, mask uint32) {
		out := w.row(result)
		for lane := range each(mask) {
			out[lane] = value(w, lane)
		}
	})
	return result
}

// symbol decodes "name+offset": an address in the variable's own state space,
// or the sum of a register and a constant.
func (d *decoder) symbol(name ptx.Name, offset int64) operand {
	if rows := d.register(name); len(rows) == 1 {
		r := d.source(name, ptx.B64)
		return d.computed(func(w *warp, lane int) uint64 { return w.row(r)[lane] + uint64(offset) })
	}
	v := d.scope.variable(string(name))
	if v == nil || v.Space == ptx.Reg {
		address, ok := d.functionAddress(string(name))
		if !ok {
			d.refuse("%s cannot read %s", d.in.Mnemonic(), name)
		}
		return d.constant(address)
	}
	space, address := d.place(v)
	address += uint64(offset)
	if space != sharedSpace && space != localSpace {
		return d.constant(address)
	}
	result := d.temporary()
	d.prepare(func(w *warp, mask uint32) { fill(w.row(result), mask, w.origin(space)+address) })
	return result
}

// element returns the address of an element of an array, in the array's state space.
func (d *decoder) element(e ptx.Element) (space, operand) {
	v := d.scope.variable(string(e.Array))
	if v == nil || v.Space == ptx.Reg {
		d.refuse("%s is not an array in memory", e.Array)
	}
	space, _ := d.place(v)
	size := int64(v.ElementSize())
	base := d.symbol(e.Array, e.Offset*size)
	if e.Index == "" {
		return space, base
	}
	index := d.source(e.Index, ptx.S32)
	return space, d.computed(func(w *warp, lane int) uint64 {
		return w.row(base)[lane] + uint64(int64(int32(w.row(index)[lane]))*size)
	})
}

// sources decodes an operand that is read as n values of type t: a list in braces, or a vector register.
func (d *decoder) sources(o ptx.Operand, t ptx.Type, n int) (rows []operand) {
	name, isName := o.(ptx.Name)
	switch list, isList := o.(ptx.Vector); {
	case isList:
		for _, element := range list {
			rows = append(rows, d.source(element, t))
		}
	case n == 1:
		rows = []operand{d.source(o, t)}
	case isName && d.special(name+".x") != nil && n <= 4:
		for _, axis := range []ptx.Name{".x", ".y", ".z", ".w"}[:n] {
			rows = append(rows, d.source(name+axis, t))
		}
	case isName:
		rows = d.register(name)
		d.reads = append(d.reads, rows...)
	}
	if len(rows) != n {
		d.refuse("%s needs %d values in %s", d.in.Mnemonic(), n, ptx.Format(o))
	}
	return rows
}

// destination decodes an operand that is written as one value.
func (d *decoder) destination(o ptx.Operand) operand { return d.destinations(o, 1)[0] }

// destinations decodes an operand that is written as n values.
func (d *decoder) destinations(o ptx.Operand, n int) (rows []operand) {
	switch o := o.(type) {
	case ptx.Vector:
		for _, element := range o {
			rows = append(rows, d.destination(element))
		}
	case ptx.Name:
		rows = d.register(o)
		d.writes = append(d.writes, rows...)
		for o == "_" && len(rows) < n {
			rows = append(rows, d.temporary())
		}
	}
	if len(rows) != n {
		d.refuse("%s cannot write %d values to %s", d.in.Mnemonic(), n, ptx.Format(o))
	}
	return rows
}

// pair decodes a destination "d" or "d|p". Without a p, the second row is one that nothing reads.
func (d *decoder) pair(o ptx.Operand) (first, second operand) {
	if p, ok := o.(ptx.Pair); ok {
		return d.destination(p.First), d.destination(p.Second)
	}
	return d.destination(o), d.temporary()
}

// immediate decodes an operand that has to be an integer constant.
func (d *decoder) immediate(o ptx.Operand) int64 {
	n, ok := o.(ptx.Int)
	if !ok {
		d.refuse("%s needs a constant in place of %s", d.in.Mnemonic(), ptx.Format(o))
	}
	return int64(n)
}

// carry returns the row that holds the carry flag.
func (d *decoder) carry() operand {
	if !d.hasCarry {
		d.carryRow, d.hasCarry = d.newRow(), true
		d.home[d.carryRow] = -1
	}
	return d.carryRow
}
