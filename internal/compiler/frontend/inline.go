package frontend

// This file walks the blocks of one inlined call.

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// A frame is one inlined call of a function.
type frame struct {
	*translator
	fn       *ssa.Function
	name     string
	caller   *frame
	callPos  *ir.Pos   // nil for the kernel
	site     *ssa.Call // in the caller
	indirect bool      // called through a function value or an interface

	values map[ssa.Value]value
	homes  map[ssa.Value]*ir.Value // the addresses of copies of arrays, for indexing
	joins  []join                  // by the index of the block
	result join

	calling *ssa.Call // the call that is being translated
}

// A join is the start of a block, with the edges that have reached it so far.
type join struct {
	block    *ir.Block
	incoming []value // for each predecessor, the scalars of all the phis
	done     bool
}

const (
	// maxReentry is how often a function may be inside itself through function
	// values, as an iterator is in nested loops.
	maxReentry      = 10
	maxInstructions = 500_000
)

// inline translates a call of fn, and returns its results.
func (t *translator) inline(caller *frame, fn *ssa.Function, args []value, bindings value, indirect bool) value {
	t.build(packageOf(fn))
	f := &frame{
		translator: t, fn: fn, name: t.funcName(fn), caller: caller, indirect: indirect,
		values: map[ssa.Value]value{}, homes: map[ssa.Value]*ir.Value{},
		joins: make([]join, len(fn.Blocks)), result: join{block: t.NewBlock()},
	}
	if caller != nil {
		f.callPos, f.site = t.Pos, caller.calling
	}
	if len(fn.Blocks) == 0 {
		t.refuse("write it in Go", "%s has no Go source that can be compiled for a GPU", f.name)
	}
	if f.isDeadRecursion() {
		t.check(t.ConstBool(false), &ir.Site{Text: f.name + " recursed more deeply than the compiler allowed for"})
		return t.zero(fn.Signature.Results())
	}
	returnPos := t.Pos
	f.moveTo(fn.Pos())
	f.checkFoldedHalves()
	for i, param := range fn.Params {
		f.set(param, args[i])
	}
	for _, free := range fn.FreeVars {
		n := countScalars(free.Type())
		f.set(free, bindings[:n])
		bindings = bindings[n:]
	}
	f.joins[0].block = t.NewBlock()
	f.jumpTo(&f.joins[0], nil)
	f.translateBlocks()

	t.Pos = returnPos
	if len(f.result.incoming) == 0 { // it never returns, so what follows is dead
		t.Block = f.result.block
		return t.zero(fn.Signature.Results())
	}
	return f.enter(&f.result, false)
}

// isDeadRecursion refuses recursion, except in package math. There, Pow and others
// call themselves for a special case, but never twice: this reports the second call.
func (f *frame) isDeadRecursion() bool {
	inMath := f.fn.Pkg != nil && f.fn.Pkg.Pkg.Path() == "math"
	reentries, direct := 0, !f.indirect
	for outer := f.caller; outer != nil; outer = outer.caller {
		if outer.fn == f.fn {
			if reentries++; !inMath && (direct || reentries == maxReentry) {
				f.refuse("write a loop, with an array for a stack if it needs one", "a kernel cannot use recursion, and %s calls itself", f.name)
			}
		}
		direct = direct && !outer.indirect
	}
	return inMath && reentries > 1
}

// moveTo attributes the values that follow to a place in the function.
func (f *frame) moveTo(at token.Pos) {
	if pkg := packageOf(f.fn); at.IsValid() && pkg != nil && (f.fn.Syntax() != nil || f.fn.Synthetic == packageInitializer) {
		pos := f.position(pkg, at)
		pos.Func, pos.Caller = f.name, f.callPos
		f.Pos = &pos
	}
}

// translateBlocks translates the blocks that can be reached. It takes them in
// reverse postorder, so that only the head of a loop has edges still to come.
func (f *frame) translateBlocks() {
	order, reentered := reversePostorder(f.fn)
	for i := 0; i < len(order); i++ {
		b := order[i]
		j := &f.joins[b.Index]
		if j.done || j.block == nil {
			continue
		}
		for _, in := range b.Instrs {
			if _, isPhi := in.(*ssa.Phi); !isPhi && in.Pos().IsValid() {
				f.moveTo(in.Pos())
				break
			}
		}
		f.setPhis(b, f.enter(j, reentered == nil || reentered[b.Index]))
		for k, in := range b.Instrs {
			if f.instructions++; f.instructions > maxInstructions {
				f.refuse("call large functions from fewer places, or from a loop", "the kernel is too large once every call is inlined")
			}
			if _, isPhi := in.(*ssa.Phi); !isPhi {
				f.moveTo(in.Pos())
				f.instruction(in, b.Instrs[k+1:])
			}
		}
		if reentered == nil {
			i = -1 // a goto may have reached a block that was passed over
		}
	}
}

// reversePostorder orders fn's blocks, and says which are the heads of loops. It
// returns nil for those if a goto enters a loop elsewhere than at its head.
func reversePostorder(fn *ssa.Function) (order []*ssa.BasicBlock, heads []bool) {
	seen, open := make([]bool, len(fn.Blocks)), make([]bool, len(fn.Blocks))
	heads = make([]bool, len(fn.Blocks))
	reducible := true
	var visit func(*ssa.BasicBlock)
	visit = func(b *ssa.BasicBlock) {
		seen[b.Index], open[b.Index] = true, true
		for _, s := range slices.Backward(b.Succs) {
			if open[s.Index] {
				heads[s.Index], reducible = true, reducible && s.Dominates(b)
			} else if !seen[s.Index] {
				visit(s)
			}
		}
		open[b.Index] = false
		order = append(order, b)
	}
	visit(fn.Blocks[0])
	slices.Reverse(order)
	if !reducible {
		return order, nil
	}
	return order, heads
}

// jumpTo ends the current block with an edge that carries args.
func (f *frame) jumpTo(j *join, args value) {
	f.Block.Pos = f.Pos
	f.Block.AddSucc(j.block, args...)
	j.incoming = append(j.incoming, args)
}

// enter starts a block, and merges what its edges carry. If more edges may come,
// every scalar gets a phi, which those edges extend.
func (f *frame) enter(j *join, more bool) value {
	f.Block, j.done = j.block, true
	merged := slices.Clone(j.incoming[0])
	for i, first := range merged {
		args := make(value, len(j.incoming))
		same := true
		for k, edge := range j.incoming {
			args[k], same = edge[i], same && edge[i] == first
		}
		if more || !same {
			merged[i] = f.NewPhi(j.block, first.Type, f.Pos, args...)
		}
	}
	return merged
}

func phisOf(b *ssa.BasicBlock) (phis []*ssa.Phi) {
	for _, in := range b.Instrs {
		if phi, ok := in.(*ssa.Phi); ok {
			phis = append(phis, phi)
		}
	}
	return phis
}

// follow takes the edge to successor number n of from.
func (f *frame) follow(from *ssa.BasicBlock, n int) {
	to := from.Succs[n]
	edge := slices.Index(to.Preds, from)
	if n == 1 && from.Succs[0] == to {
		edge += 1 + slices.Index(to.Preds[edge+1:], from)
	}
	var args value
	for _, phi := range phisOf(to) {
		v := f.get(phi.Edges[edge])
		if isLoopVariable(phi) {
			v = f.load(v[0], elementOf(phi.Type()))
		}
		args = append(args, v...)
	}
	j := &f.joins[to.Index]
	if j.block == nil {
		j.block = f.NewBlock()
	}
	f.jumpTo(j, args)
}

func (f *frame) setPhis(b *ssa.BasicBlock, merged value) {
	for _, phi := range phisOf(b) {
		typ := phi.Type()
		if isLoopVariable(phi) {
			typ = elementOf(typ)
		}
		n := countScalars(typ)
		v := merged[:n]
		merged = merged[n:]
		if isLoopVariable(phi) {
			v = value{f.copyOf(phi.Comment, typ, v)}
		}
		f.set(phi, v)
	}
}

// isLoopVariable recognises how go/ssa gives each iteration its own copy of a
// captured loop variable: a phi of fresh variables that nothing else refers to.
// Passing their contents instead of their addresses lets them live in registers.
func isLoopVariable(phi *ssa.Phi) bool {
	for _, edge := range phi.Edges {
		variable, ok := edge.(*ssa.Alloc)
		if !ok || variable.Pos() != phi.Pos() || variable.Comment != phi.Comment || !onlyAccessed(variable, phi) {
			return false
		}
	}
	return phi.Block().Comment == "for.loop" || phi.Block().Comment == "for.body"
}

// onlyAccessed reports whether an address is only loaded from and stored to,
// apart from its use by except.
func onlyAccessed(address ssa.Value, except ssa.Instruction) bool {
	for _, use := range *address.Referrers() {
		switch use := use.(type) {
		case *ssa.UnOp:
		case *ssa.Store:
			if use.Val == address {
				return false
			}
		case *ssa.FieldAddr, *ssa.IndexAddr:
			if !onlyAccessed(use.(ssa.Value), nil) {
				return false
			}
		default:
			if use != except {
				return false
			}
		}
	}
	return true
}

func (f *frame) branch(in *ssa.If) {
	cond := f.scalar(in.Cond)
	if cond.IsConst() {
		f.follow(in.Block(), int(1-cond.Int))
		return
	}
	sides := []*ir.Block{f.NewBlock(), f.NewBlock()}
	f.Branch(cond, sides[0], sides[1])
	for n, side := range sides {
		f.Block = side
		f.follow(in.Block(), n)
	}
}

// get returns the scalars of an operand.
func (f *frame) get(v ssa.Value) value {
	switch v := v.(type) {
	case *ssa.Const:
		f.checkHalfConstant(v)
		return f.constant(v.Type(), v.Value)
	case *ssa.Global:
		if v == f.initializing && f.fn.Synthetic == packageInitializer {
			break
		}
		return value{f.Leaf(ir.Symbol, ir.Ptr, f.table(v))}
	case *ssa.Function:
		return value{f.Leaf(ir.Closure, ir.Opaque, v)}
	}
	return f.values[v]
}

func (f *frame) scalar(v ssa.Value) *ir.Value { return f.get(v)[0] }

// set records the scalars of v. An array that is indexed by a variable also gets
// a copy in memory.
func (f *frame) set(v ssa.Value, scalars value) {
	f.values[v] = scalars
	if _, isArray := v.Type().Underlying().(*types.Array); isArray && slices.ContainsFunc(*v.Referrers(), isVariableIndex) {
		f.homes[v] = f.copyOf(v.Name(), v.Type(), scalars)
	}
}

func isVariableIndex(in ssa.Instruction) bool {
	index, ok := in.(*ssa.Index)
	if !ok {
		return false
	}
	_, constant := index.Index.(*ssa.Const)
	return !constant
}

// repeat emits a loop that runs body for each I64 from 0 up to n.
func (t *translator) repeat(n *ir.Value, body func(i *ir.Value)) {
	head, inside, after := t.NewBlock(), t.NewBlock(), t.NewBlock()
	i := t.NewPhi(head, ir.I64, t.Pos)
	t.Block.AddSucc(head, t.int(0))
	t.Block = head
	t.Branch(t.Compare(ir.LtS, i, n), inside, after)
	t.Block = inside
	body(i)
	t.Block.AddSucc(head, t.WithConst(ir.Add, i, 1))
	t.Block = after
}
