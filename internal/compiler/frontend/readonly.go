package frontend

// This file proves that a package-level variable is never written. The GPU has
// its own copy, so a kernel would not see a write by the host, nor the host one
// by the kernel. The proof follows every pointer and slice into the variable
// through the whole program, and fails where it loses sight of one.

import (
	"go/token"
	"go/types"
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A reference is a value through which the variable can be reached.
type reference struct {
	ssa.Value
	// holder is set if the value points to a local variable that holds references,
	// and not into the package-level variable itself.
	holder bool
	passed bool // it came from the function's caller, who watches what is returned
}

// A writeSearch looks for an instruction that may write a variable.
type writeSearch struct {
	*Program
	seen    map[reference]bool
	suspect ssa.Instruction
	certain bool
}

func (t *translator) refuseIfWritten(global *ssa.Global) {
	home := global.Pkg.Pkg
	if global.Object().Exported() && home.Name() != "main" && !t.isStandard(home) {
		t.refuse("do not export it, or "+passAsParameter,
			"a kernel cannot read the exported variable %s, because a package that imports it might write it", global.Name())
	}
	t.refuseIfWrittenElsewhere(global)
	s := &writeSearch{Program: t.Program, seen: map[reference]bool{}}
	for _, pkg := range t.packages {
		if pkg.Types == home || global.Object().Exported() && pkg.Imports[home.Path()] != nil && mentions(pkg.TypesInfo, global.Object()) {
			t.build(pkg.Types)
			for _, fn := range t.functionsOf(t.ssa.Package(pkg.Types)) {
				s.searchFunction(fn, global)
			}
		}
	}
	if s.suspect == nil {
		return
	}
	at, fn := s.suspect.Pos(), s.suspect.Parent()
	if !at.IsValid() {
		at = fn.Pos()
	}
	verb := "may be written through the pointer or slice that is given away"
	if s.certain {
		verb = "is written"
	}
	where := t.position(packageOf(fn), at)
	t.refuse(passAsParameter, "a kernel can use only package-level variables that are never written, and %s %s at %s:%d",
		global.Name(), verb, where.File, where.Line)
}

func mentions(info *types.Info, object types.Object) bool {
	for _, used := range info.Uses {
		if used == object {
			return true
		}
	}
	return false
}

// functionsOf lists the functions and methods that a package declares.
func (p *Program) functionsOf(pkg *ssa.Package) (list []*ssa.Function) {
	for _, name := range slices.Sorted(maps.Keys(pkg.Members)) {
		switch member := pkg.Members[name].(type) {
		case *ssa.Function:
			list = append(list, member)
		case *ssa.Type:
			if named, ok := member.Type().(*types.Named); ok {
				for method := range named.Methods() {
					list = append(list, p.ssa.FuncValue(method))
				}
			}
		}
	}
	return list
}

func (s *writeSearch) searchFunction(fn *ssa.Function, global *ssa.Global) {
	var operands []*ssa.Value
	for _, b := range fn.Blocks {
		for _, in := range b.Instrs {
			operands = in.Operands(operands[:0])
			if slices.ContainsFunc(operands, func(v *ssa.Value) bool { return *v == global }) {
				s.inspect(reference{Value: global}, in)
			}
		}
	}
	for _, literal := range fn.AnonFuncs {
		s.searchFunction(literal, global)
	}
}

// mayRefer reports whether a value of type t can give write access to other memory.
func mayRefer(t types.Type) bool {
	return !everyPart(t, func(t types.Type) bool { return hasInfo(t, types.IsNumeric|types.IsBoolean|types.IsString) })
}

func (s *writeSearch) follow(r reference) {
	if s.seen[r] || !mayRefer(r.Type()) {
		return
	}
	s.seen[r] = true
	for _, use := range *r.Referrers() {
		s.inspect(r, use)
	}
}

func (s *writeSearch) blame(in ssa.Instruction, certain bool) {
	if s.suspect == nil || certain && !s.certain {
		s.suspect, s.certain = in, certain
	}
}

// inspect looks at one use of a reference.
func (s *writeSearch) inspect(r reference, use ssa.Instruction) {
	switch use := use.(type) {
	case *ssa.FieldAddr, *ssa.IndexAddr, *ssa.Slice, *ssa.SliceToArrayPointer, *ssa.Phi, *ssa.ChangeType,
		*ssa.Field, *ssa.Index, *ssa.Extract:
		s.follow(reference{use.(ssa.Value), r.holder, r.passed})
	case *ssa.UnOp:
		if use.Op == token.MUL {
			s.follow(reference{use, false, r.passed})
		}
	case *ssa.BinOp, *ssa.DebugRef:
	case *ssa.Store:
		s.inspectStore(r, use)
	case *ssa.MakeClosure:
		for i, binding := range use.Bindings {
			if binding == r.Value {
				s.follow(reference{use.Fn.(*ssa.Function).FreeVars[i], r.holder, false})
			}
		}
	case *ssa.Call:
		s.inspectCall(r, use)
	case *ssa.Return:
		if !r.passed {
			s.blame(use, false)
		}
	default:
		s.blame(use, false)
	}
}

func (s *writeSearch) inspectStore(r reference, store *ssa.Store) {
	// The only assignments in a package's initializer are those of declarations.
	if store.Addr == r.Value && !r.holder && store.Parent().Synthetic != packageInitializer {
		s.blame(store, true)
	}
	if store.Val != r.Value {
		return
	}
	if local, ok := variableOf(store.Addr).(*ssa.Alloc); ok {
		s.follow(reference{local, true, r.passed})
	} else {
		s.blame(store, false)
	}
}

func (s *writeSearch) inspectCall(r reference, call *ssa.Call) {
	args := call.Call.Args
	if builtin, ok := call.Call.Value.(*ssa.Builtin); ok {
		switch builtin.Name() {
		case "len", "cap", "print", "println", "Sizeof", "Alignof":
		case "copy", "append", "clear":
			if written := args[0] == r.Value; written || holdsReferences(r.Type()) {
				s.blame(call, written && !r.holder && builtin.Name() != "append")
			}
		default:
			s.blame(call, false)
		}
		return
	}
	callee := call.Call.StaticCallee()
	if callee != nil {
		s.build(packageOf(callee))
	}
	if callee == nil || len(callee.Blocks) == 0 {
		s.blame(call, false)
		return
	}
	for i, arg := range args {
		if arg == r.Value {
			s.follow(reference{callee.Params[i], r.holder, true})
		}
	}
	s.follow(reference{call, false, r.passed})
}

// holdsReferences reports whether the elements of a slice may refer to other memory.
func holdsReferences(t types.Type) bool {
	slice, ok := t.Underlying().(*types.Slice)
	return !ok || mayRefer(slice.Elem())
}
