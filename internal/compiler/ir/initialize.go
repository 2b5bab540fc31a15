package ir

// This file runs a function while compiling, to find the contents of a table.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
)

const (
	maxSteps            = 50_000_000
	maxInitializerBytes = 256 << 20 // of all the local variables that it ever makes
)

// A machine holds the result of each value of a running function.
type machine struct {
	numbers   []Value     // only Type and Int are set; of a pointer, its offset
	targets   []*Variable // of a pointer
	allocated int64
}

// Initialize runs f, which writes the variable table through a Symbol. It then
// makes that variable global, and those that it points to.
func Initialize(f *Func, table *Variable) error {
	m := &machine{numbers: make([]Value, f.values), targets: make([]*Variable, f.values)}
	if err := m.allocate(table); err != nil {
		return err
	}
	for _, v := range f.leaves {
		m.numbers[v.ID] = Value{Type: v.Type, Int: v.Int}
		switch v.Op {
		case Input:
			return errNotComputable
		case Symbol:
			m.targets[v.ID] = v.Aux.(*Variable)
		case Closure:
			m.targets[v.ID] = functionValue
		}
	}
	for b, steps := f.Blocks[0], 0; ; steps += 1 + len(b.Values) {
		if steps > maxSteps {
			return fmt.Errorf("it takes more than %d steps", maxSteps)
		}
		for _, v := range b.Values {
			if err := m.step(v); err != nil {
				return fmt.Errorf("at %s:%d %w", v.Pos.User().File, v.Pos.User().Line, err)
			}
		}
		if len(b.Succs) == 0 {
			return makeGlobal(table, table.Name, map[*Variable]bool{})
		}
		next := b.Succs[0]
		if b.Cond != nil && m.numbers[b.Cond.ID].Int == 0 {
			next = b.Succs[1]
		}
		m.enter(b, next)
		b = next
	}
}

func (m *machine) set(v *Value, number int64, target *Variable) {
	if v.Type.Bits() == 32 {
		number = int64(int32(number))
	}
	m.numbers[v.ID].Type, m.numbers[v.ID].Int, m.targets[v.ID] = v.Type, number, target
}

func (m *machine) get(v *Value) (number int64, target *Variable) {
	return m.numbers[v.ID].Int, m.targets[v.ID]
}

// enter sets all the phis of a block at once.
func (m *machine) enter(from, b *Block) {
	if len(b.Phis) == 0 {
		return
	}
	numbers, targets := make([]int64, len(b.Phis)), make([]*Variable, len(b.Phis))
	for i, arg := range b.PhiArgs(from) {
		numbers[i], targets[i] = m.get(arg)
	}
	for i, phi := range b.Phis {
		m.set(phi, numbers[i], targets[i])
	}
}

func (m *machine) allocate(v *Variable) error {
	const overhead = 256
	if m.allocated += v.Size + overhead; m.allocated > maxInitializerBytes {
		return fmt.Errorf("it uses more than %d MiB", maxInitializerBytes>>20)
	}
	v.Data, v.Pointers = make([]byte, v.Size), map[int64]*Variable{}
	return nil
}

var errNotComputable = errors.New("it does something that only a running program can")

// functionValue is what a function or an interface points to. No table may hold one.
var functionValue = &Variable{}

func (m *machine) step(v *Value) error {
	switch v.Op {
	case Alloc:
		local := *v.Aux.(*Variable)
		m.set(v, 0, &local)
		return m.allocate(&local)
	case Load, Store:
		return m.access(v)
	case Check:
		if holds, _ := m.get(v.Args[0]); holds == 0 {
			return errors.New("it panics")
		}
	case Assume:
	case Closure, Interface:
		m.set(v, 0, functionValue)
	case PtrAdd:
		offset, target := m.get(v.Args[0])
		m.set(v, offset+m.numbers[v.Args[1].ID].Int, target)
	case Select:
		number, target := m.get(v.Args[2-m.numbers[v.Args[0].ID].Int])
		m.set(v, number, target)
	default:
		return m.arithmetic(v)
	}
	return nil
}

func (m *machine) arithmetic(v *Value) error {
	if !v.Op.IsArithmetic() {
		return errNotComputable
	}
	if v.Op.IsCompare() && m.targets[v.Args[0].ID] != m.targets[v.Args[1].ID] {
		m.set(v, oneIf(v.Op == Ne), nil) // only copy asks for the order, and either will do
		return nil
	}
	var room [3]*Value
	args := room[:len(v.Args)]
	for i, a := range v.Args {
		args[i] = &m.numbers[a.ID]
	}
	result, ok := Evaluate(v.Op, v.Type, args...)
	if !ok {
		return errors.New("it computes a result on which machines differ")
	}
	m.set(v, result, nil)
	return nil
}

func (m *machine) access(v *Value) error {
	at, variable := m.get(v.Args[0])
	size := v.Aux.(Access).Size
	if variable == nil || variable.Data == nil {
		return errNotComputable
	}
	number, target, ok := variable.Read(at, size)
	switch {
	case !ok, v.Op == Store && variable.Space != Local, v.Op == Load && target != nil && v.Type != Ptr && v.Type != Opaque:
		return errNotComputable
	case v.Op == Load:
		m.set(v, number, target)
		return nil
	}
	number, target = m.get(v.Args[1])
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], uint64(number))
	copy(variable.Data[at:], word[:size])
	if delete(variable.Pointers, at); target != nil {
		variable.Pointers[at] = target
	}
	return nil
}

// makeGlobal moves a variable, and those that it points to, to global memory.
func makeGlobal(v *Variable, name string, enclosing map[*Variable]bool) error {
	switch {
	case v == functionValue:
		return errors.New("it holds a function or an interface")
	case enclosing[v]:
		return errors.New("it holds a pointer to itself")
	case v.Space == Global:
		return nil
	}
	v.Name, v.Space, v.Align, enclosing[v] = name, Global, 16, true
	defer delete(enclosing, v)
	for _, at := range slices.Sorted(maps.Keys(v.Pointers)) {
		if err := makeGlobal(v.Pointers[at], name, enclosing); err != nil {
			return err
		}
	}
	return nil
}
