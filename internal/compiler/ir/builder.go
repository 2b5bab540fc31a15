package ir

// Builder appends values to a block, simplifying them as it goes.
type Builder struct {
	*Func
	Block *Block
	Pos   *Pos

	dom    *Dominators
	common map[expression][]*Value
}

// An expression identifies pure values that are equal.
type expression struct {
	op   Op
	typ  Type
	bits int64
	aux  any
	args [3]*Value
}

// At returns a builder for the end of b.
func (f *Func) At(b *Block, pos *Pos) *Builder { return &Builder{Func: f, Block: b, Pos: pos} }

// ShareValues makes the builder reuse an equal value that it has appended to a
// dominating block, instead of appending another.
func (b *Builder) ShareValues(dom *Dominators) {
	b.dom, b.common = dom, map[expression][]*Value{}
}

// Op returns the result of an arithmetic operation.
func (b *Builder) Op(op Op, t Type, args ...*Value) *Value {
	return b.Insert(b.NewValue(op, t, b.Pos, args...))
}

// Binary is Op for a result of the type of x.
func (b *Builder) Binary(op Op, x, y *Value) *Value { return b.Op(op, x.Type, x, y) }

// WithConst is Binary with a constant on the right.
func (b *Builder) WithConst(op Op, x *Value, c int64) *Value {
	t := x.Type
	switch op {
	case Shl, ShrS, ShrU:
		t = I32
	case PtrAdd:
		t = I64
	}
	return b.Binary(op, x, b.Const(t, c))
}

// Compare is Op for a Bool result.
func (b *Builder) Compare(op Op, x, y *Value) *Value { return b.Op(op, Bool, x, y) }

// Not returns the complement of a Bool.
func (b *Builder) Not(x *Value) *Value { return b.Op(Not, Bool, x) }

// Select returns x if cond, else y.
func (b *Builder) Select(cond, x, y *Value) *Value { return b.Op(Select, x.Type, cond, x, y) }

// Emit returns the result of an operation that has an Int or an Aux.
func (b *Builder) Emit(op Op, t Type, bits int64, aux any, args ...*Value) *Value {
	v := b.NewValue(op, t, b.Pos, args...)
	v.Int, v.Aux = bits, aux
	return b.Insert(v)
}

// Branch ends the block with a choice between two blocks that have no phis.
func (b *Builder) Branch(cond *Value, yes, no *Block) {
	b.Block.Cond, b.Block.Pos = cond, b.Pos
	b.Block.AddSucc(yes)
	b.Block.AddSucc(no)
}

// Insert appends v and returns it, or returns a simpler value that is equal.
func (b *Builder) Insert(v *Value) *Value {
	if v.Op.commutes() && rank(v.Args[0]) > rank(v.Args[1]) {
		v.Args[0], v.Args[1] = v.Args[1], v.Args[0]
	}
	if simpler := b.simplify(v); simpler != nil {
		return simpler
	}
	if b.common != nil && v.IsPure() && len(v.Args) <= len(expression{}.args) {
		e := expression{op: v.Op, typ: v.Type, bits: v.Int, aux: v.Aux}
		copy(e.args[:], v.Args)
		for _, same := range b.common[e] {
			if b.dom.Dominates(same.Block, b.Block) {
				return same
			}
		}
		b.common[e] = append(b.common[e], v)
	}
	b.Block.Append(v)
	return v
}

// rank orders the arguments of a commutative operation, with a constant last.
func rank(v *Value) int {
	if v.IsConst() {
		return int(^uint(0) >> 1)
	}
	return v.ID
}

// Rewrite visits the values of every block in order, with a builder placed just
// before each. A value stays if rewrite returns nil, and is otherwise replaced by
// what it returns, once all have been visited.
func (f *Func) Rewrite(rewrite func(b *Builder, v *Value) *Value) (changed bool) {
	b := f.At(nil, nil)
	for _, block := range f.Blocks {
		values := block.Values
		b.Block, block.Values = block, make([]*Value, 0, len(values))
		for _, v := range values {
			b.Pos = v.Pos
			if w := rewrite(b, v); w == nil {
				block.Append(v)
			} else {
				v.ReplaceWith(w)
				changed = true
			}
		}
	}
	f.Resolve()
	return changed
}
