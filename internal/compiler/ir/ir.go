// Package ir is the kernel compiler's intermediate form: one function in static
// single assignment form, whose values are all scalars.
//
// Arithmetic wraps and never traps, so any pure value may be computed earlier
// than the program asks. What Go checks at run time is a separate [Check].
package ir

import (
	"fmt"
	"math"
	"slices"
)

// Type is the type of a value. Integers have no sign: operations do. Go's 8-bit
// and 16-bit integers are held in an I32, extended as their Go type says.
type Type uint8

// The types.
const (
	Void Type = iota
	Bool
	I32
	I64
	F32
	F64
	Ptr    // until pointers are lowered to integers
	Opaque // a function or interface, which must be gone before PTX is written
	Tuple  // several results, each read by a Result
)

func (t Type) String() string {
	return [...]string{"void", "bool", "i32", "i64", "f32", "f64", "ptr", "opaque", "tuple"}[t]
}

// IsInt reports whether t is I32 or I64.
func (t Type) IsInt() bool { return t == I32 || t == I64 }

// IsFloat reports whether t is F32 or F64.
func (t Type) IsFloat() bool { return t == F32 || t == F64 }

// Bits returns the width of a number or pointer.
func (t Type) Bits() int {
	if t == I32 || t == F32 {
		return 32
	}
	return 64
}

// Value is an operation and its result.
type Value struct {
	ID    int
	Op    Op
	Type  Type
	Args  []*Value
	Int   int64  // a constant's bits, sign-extended; see Op for other uses
	Aux   any    // see Op; always comparable
	Block *Block // nil for constants, inputs and symbols, which are available everywhere
	Pos   *Pos

	replacement *Value
}

// ReplaceWith redirects the uses of v to w. It takes effect at [Func.Resolve],
// which also removes v.
func (v *Value) ReplaceWith(w *Value) {
	if w = w.Resolved(); w != v {
		v.replacement = w
	}
}

// Resolved returns the value that has replaced v, or else v.
func (v *Value) Resolved() *Value {
	last := v
	for last.replacement != nil {
		last = last.replacement
	}
	for v != last {
		v.replacement, v = last, v.replacement
	}
	return last
}

// ResolveArgs applies pending replacements to v's arguments.
func (v *Value) ResolveArgs() {
	for i, a := range v.Args {
		v.Args[i] = a.Resolved()
	}
}

// IsConst reports whether v is a constant.
func (v *Value) IsConst() bool { return v.Op == Const }

// Is reports whether v is the constant with the bits c.
func (v *Value) Is(c int64) bool { return v.Op == Const && v.Int == c }

// Uint returns a constant's bits, zero-extended.
func (v *Value) Uint() uint64 {
	if v.Type.Bits() == 32 {
		return uint64(uint32(v.Int))
	}
	return uint64(v.Int)
}

// Float returns the number that a floating-point constant stands for.
func (v *Value) Float() float64 {
	if v.Type == F32 {
		return float64(math.Float32frombits(uint32(v.Int)))
	}
	return math.Float64frombits(uint64(v.Int))
}

// SplitOffset writes an integer or pointer as base plus a constant.
func (v *Value) SplitOffset() (base *Value, offset int64) {
	if (v.Op == Add || v.Op == PtrAdd) && v.Args[1].IsConst() {
		return v.Args[0], v.Args[1].Int
	}
	return v, 0
}

// Root returns the pointer that v was derived from by adding offsets.
func (v *Value) Root() *Value {
	for v.Op == PtrAdd {
		v = v.Args[0]
	}
	return v
}

func (v *Value) String() string {
	switch {
	case v.Op == Const && v.Type.IsFloat():
		return fmt.Sprint(v.Float())
	case v.Op == Const:
		return fmt.Sprint(v.Int)
	case v.Op == Input:
		return v.Aux.(*InputInfo).Name
	}
	return fmt.Sprintf("v%d", v.ID)
}

// Block is a basic block. With no successor it ends the thread, with one it
// jumps, and with two it goes to the first if Cond is true. No two edges join
// the same pair of blocks.
type Block struct {
	ID           int
	Phis         []*Value // each has an argument for each predecessor
	Values       []*Value
	Cond         *Value
	Preds, Succs []*Block
	Pos          *Pos // of the branch
	Cold         bool // it rarely runs, unless a panic is coming
}

func (b *Block) String() string { return fmt.Sprintf("b%d", b.ID) }

// PredIndex returns the position of p among b's predecessors.
func (b *Block) PredIndex(p *Block) int { return slices.Index(b.Preds, p) }

// PhiArgs returns what b's phis receive from the predecessor p.
func (b *Block) PhiArgs(p *Block) []*Value {
	i := b.PredIndex(p)
	args := make([]*Value, len(b.Phis))
	for k, phi := range b.Phis {
		args[k] = phi.Args[i]
	}
	return args
}

// AddSucc adds an edge from b to s, on which s's phis receive args.
func (b *Block) AddSucc(s *Block, args ...*Value) {
	b.Succs = append(b.Succs, s)
	s.addPred(b, args)
}

func (b *Block) addPred(p *Block, args []*Value) {
	b.Preds = append(b.Preds, p)
	for k, phi := range b.Phis {
		phi.Args = append(phi.Args, args[k])
	}
}

func (b *Block) removePred(p *Block) {
	i := b.PredIndex(p)
	b.Preds = slices.Delete(b.Preds, i, i+1)
	for _, phi := range b.Phis {
		phi.Args = slices.Delete(phi.Args, i, i+1)
	}
}

// RemoveSucc removes the edge from b to s, and with it b's condition.
func (b *Block) RemoveSucc(s *Block) {
	i := slices.Index(b.Succs, s)
	b.Succs, b.Cond = slices.Delete(b.Succs, i, i+1), nil
	s.removePred(b)
}

// Redirect makes b's edge to old lead to s, whose phis receive args.
func (b *Block) Redirect(old, s *Block, args ...*Value) {
	b.Succs[slices.Index(b.Succs, old)] = s
	old.removePred(b)
	s.addPred(b, args)
}

// TakeSuccs moves the branch at the end of from to the end of b.
func (b *Block) TakeSuccs(from *Block) {
	b.Succs, b.Cond, b.Pos = from.Succs, from.Cond, from.Pos
	from.Succs, from.Cond = nil, nil
	for _, s := range b.Succs {
		s.Preds[s.PredIndex(from)] = b
	}
}

// Append moves values to the end of b.
func (b *Block) Append(values ...*Value) {
	for _, v := range values {
		v.Block = b
	}
	b.Values = append(b.Values, values...)
}

// Func is a kernel with everything that it calls inlined.
type Func struct {
	Blocks []*Block // the first is the entry, which has no predecessors
	Pos    *Pos
	// GridLimit bounds the threads of the grid along each axis, unless it is 0.
	GridLimit int64

	values, blocks int
	leaves         map[leafKey]*Value
}

type leafKey struct {
	op   Op
	typ  Type
	bits int64
	aux  any
}

// NewFunc returns a function that has only an entry block.
func NewFunc(pos *Pos) *Func {
	f := &Func{Pos: pos, leaves: map[leafKey]*Value{}}
	f.NewBlock()
	return f
}

// NumValues returns a number greater than the ID of every value.
func (f *Func) NumValues() int { return f.values }

// NumBlocks returns a number greater than the ID of every block.
func (f *Func) NumBlocks() int { return f.blocks }

// Size returns the number of values in f's blocks.
func (f *Func) Size() (n int) {
	for _, b := range f.Blocks {
		n += len(b.Phis) + len(b.Values)
	}
	return n
}

// NewBlock adds an empty block.
func (f *Func) NewBlock() *Block {
	b := &Block{ID: f.blocks}
	f.blocks++
	f.Blocks = append(f.Blocks, b)
	return b
}

// NewValue returns a value that is in no block yet.
func (f *Func) NewValue(op Op, t Type, pos *Pos, args ...*Value) *Value {
	f.values++
	return &Value{ID: f.values - 1, Op: op, Type: t, Pos: pos, Args: slices.Clone(args)}
}

// NewPhi adds a phi to b.
func (f *Func) NewPhi(b *Block, t Type, pos *Pos, args ...*Value) *Value {
	phi := f.NewValue(Phi, t, pos, args...)
	phi.Block = b
	b.Phis = append(b.Phis, phi)
	return phi
}

// Clone returns a copy of v that is in no block yet.
func (f *Func) Clone(v *Value) *Value {
	c := f.NewValue(v.Op, v.Type, v.Pos, v.Args...)
	c.Int, c.Aux = v.Int, v.Aux
	return c
}

func (f *Func) leaf(key leafKey) *Value {
	v := f.leaves[key]
	if v == nil {
		v = f.NewValue(key.op, key.typ, nil)
		v.Int, v.Aux = key.bits, key.aux
		f.leaves[key] = v
	}
	return v
}

// Leaf returns the Input, Symbol or Closure without arguments that aux describes.
func (f *Func) Leaf(op Op, t Type, aux any) *Value { return f.leaf(leafKey{op, t, 0, aux}) }

// Const returns the constant with the given bits, cut to the width of t.
func (f *Func) Const(t Type, bits int64) *Value {
	if t.Bits() == 32 {
		bits = int64(int32(bits))
	}
	return f.leaf(leafKey{Const, t, bits, nil})
}

// ConstBool returns true or false.
func (f *Func) ConstBool(b bool) *Value { return f.Const(Bool, oneIf(b)) }

// ConstFloat returns x, rounded to t.
func (f *Func) ConstFloat(t Type, x float64) *Value { return f.Const(t, floatBits(t, x)) }

// SplitBlock moves b's values from index i on, and its branch, to a new block.
// It leaves b without successors.
func (f *Func) SplitBlock(b *Block, i int) *Block {
	rest := f.NewBlock()
	rest.Cold = b.Cold
	rest.Append(b.Values[i:]...)
	b.Values = b.Values[:i]
	rest.TakeSuccs(b)
	return rest
}

// SplitEdge puts a new block on the edge from p to s.
func (f *Func) SplitEdge(p, s *Block) *Block {
	b := f.NewBlock()
	b.Preds, b.Succs, b.Pos = []*Block{p}, []*Block{s}, p.Pos
	p.Succs[slices.Index(p.Succs, s)] = b
	s.Preds[s.PredIndex(p)] = b
	return b
}

// All yields the phis and values of b.
func (b *Block) All(yield func(*Value) bool) {
	for _, list := range [][]*Value{b.Phis, b.Values} {
		for _, v := range list {
			if !yield(v) {
				return
			}
		}
	}
}

// All yields the phis and values of every block.
func (f *Func) All(yield func(*Value) bool) {
	for _, b := range f.Blocks {
		for v := range b.All {
			if !yield(v) {
				return
			}
		}
	}
}

// Remove removes the phis and values for which drop is true.
func (f *Func) Remove(drop func(*Value) bool) {
	for _, b := range f.Blocks {
		b.Phis = slices.DeleteFunc(b.Phis, drop)
		b.Values = slices.DeleteFunc(b.Values, drop)
	}
}

// Resolve applies the pending calls of [Value.ReplaceWith].
func (f *Func) Resolve() {
	f.Remove(func(v *Value) bool { return v.replacement != nil })
	for _, b := range f.Blocks {
		for v := range b.All {
			v.ResolveArgs()
		}
		if b.Cond != nil {
			b.Cond = b.Cond.Resolved()
		}
	}
}

// UseCounts returns how often each value is used, by ID.
func (f *Func) UseCounts() []int {
	uses := make([]int, f.values)
	for _, b := range f.Blocks {
		for v := range b.All {
			for _, a := range v.Args {
				uses[a.ID]++
			}
		}
		if b.Cond != nil {
			uses[b.Cond.ID]++
		}
	}
	return uses
}
