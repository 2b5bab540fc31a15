package frontend

// This file turns a package-level variable that is never written into a table in
// the GPU's memory. It finds the contents by translating the part of the package's
// initializer that computes them, and running that.

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

const (
	passAsParameter    = "pass it to the kernel as a parameter"
	maxTableBytes      = 4 << 20
	packageInitializer = "package initializer" // go/ssa's name for it
)

func (t *translator) table(global *ssa.Global) *ir.Variable {
	if table := t.tables[global]; table != nil {
		return table
	}
	typ := elementOf(global.Type())
	switch typ.Underlying().(type) {
	case *types.Map:
		t.refuseMap()
	case *types.Chan:
		t.refuseChannel()
	case *types.Interface:
		t.refuse("panic with it, or use a bool or a number in its place", "a kernel cannot use %s, a package-level error or other interface", global.Name())
	case *types.Signature:
		t.refuse("call a function by its name", "a kernel cannot make a dynamic call through the package-level variable %s", global.Name())
	}
	table := &ir.Variable{Name: global.Name(), Space: ir.Local, Size: sizes.Sizeof(typ)}
	if table.Size < 0 || table.Size > maxTableBytes {
		t.refuse(passAsParameter, "the package-level variable %s takes more than %d MiB", global.Name(), maxTableBytes>>20)
	}
	t.refuseIfWritten(global)

	sub := t.newTranslator(t.Pos, Launch{})
	sub.initializing = global
	init := &frame{
		translator: sub, fn: global.Pkg.Func("init"), name: "the initializer of " + global.Name(), callPos: t.Pos,
		values: map[ssa.Value]value{global: {sub.Leaf(ir.Symbol, ir.Ptr, table)}}, homes: map[ssa.Value]*ir.Value{},
	}
	init.checkFoldedHalves()
	instructions := append(init.instructionsFor(global), nil)
	for i, in := range instructions[:len(instructions)-1] {
		init.moveTo(in.Pos())
		init.instruction(in, instructions[i+1:])
	}
	if err := ir.Initialize(sub.Func, table); err != nil {
		t.refuse("write its value as a literal, or "+passAsParameter,
			"the package-level variable %s cannot be computed when the kernel is compiled: %v", global.Name(), err)
	}
	t.tables[global] = table
	return table
}

// instructionsFor returns the instructions of a package's initializer that give a
// variable its value, in order.
func (f *frame) instructionsFor(global *ssa.Global) []ssa.Instruction {
	var all []ssa.Instruction
	stores := map[ssa.Value][]ssa.Instruction{} // by the variable that they write
	blocks, _ := reversePostorder(f.fn)
	for _, b := range blocks {
		for _, in := range b.Instrs {
			all = append(all, in)
			if store, ok := in.(*ssa.Store); ok {
				variable := variableOf(store.Addr)
				stores[variable] = append(stores[variable], store)
			}
		}
	}
	needed := map[ssa.Instruction]bool{}
	for pending := stores[global]; len(pending) > 0; pending = pending[1:] {
		in := pending[0]
		if needed[in] {
			continue
		}
		needed[in] = true
		switch in := in.(type) {
		case *ssa.Phi, *ssa.Extract: // another variable might share memory with an extracted result
			f.refuse("move the expression into a function, or "+passAsParameter,
				"the package-level variable %s is declared with &&, || or several results", global.Name())
		case *ssa.Alloc:
			pending = append(pending, stores[in]...)
		}
		for _, operand := range in.Operands(nil) {
			if source, ok := (*operand).(ssa.Instruction); ok {
				pending = append(pending, source)
			}
		}
	}
	return slices.DeleteFunc(all, func(in ssa.Instruction) bool { return !needed[in] })
}

// variableOf returns the address that a field's or an element's is derived from.
func variableOf(address ssa.Value) ssa.Value {
	for {
		switch a := address.(type) {
		case *ssa.FieldAddr:
			address = a.X
		case *ssa.IndexAddr:
			address = a.X
		default:
			return address
		}
	}
}
