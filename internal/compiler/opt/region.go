package opt

// This file copies blocks, and restores static single assignment afterwards.

import "github.com/purecuda/purecuda/internal/compiler/ir"

// A variable is something that is assigned in several blocks. Asking for its value
// adds the phis that this takes, as in the method of Braun and others.
type variable struct {
	f              *ir.Func
	typ            ir.Type
	pos            *ir.Pos
	atStart, atEnd map[*ir.Block]*ir.Value
}

func newVariable(f *ir.Func, typ ir.Type, pos *ir.Pos) *variable {
	return &variable{f, typ, pos, map[*ir.Block]*ir.Value{}, map[*ir.Block]*ir.Value{}}
}

func (x *variable) leaving(b *ir.Block) *ir.Value {
	if v := x.atEnd[b]; v != nil {
		return v
	}
	return x.entering(b)
}

func (x *variable) entering(b *ir.Block) *ir.Value {
	v := x.atStart[b]
	switch {
	case v != nil:
	case len(b.Preds) == 0:
		v = x.f.Const(x.typ, 0)
	case len(b.Preds) == 1:
		v = x.leaving(b.Preds[0])
	default:
		v = x.f.NewPhi(b, x.typ, x.pos)
		x.atStart[b] = v
		for _, p := range b.Preds {
			v.Args = append(v.Args, x.leaving(p))
		}
	}
	x.atStart[b] = v
	return v
}

// A region is a set of blocks that is entered only at its first.
type region struct {
	f      *ir.Func
	blocks []*ir.Block
	copies []*regionCopy
}

// A regionCopy maps the blocks and values of a region to their copies.
type regionCopy struct {
	blocks map[*ir.Block]*ir.Block
	values map[*ir.Value]*ir.Value
}

func (c *regionCopy) block(b *ir.Block) *ir.Block { return c.blocks[b] }

func (c *regionCopy) value(v *ir.Value) *ir.Value {
	if w := c.values[v]; w != nil {
		return w
	}
	return v
}

// all maps a list of values in place, and returns it.
func (c *regionCopy) all(list []*ir.Value) []*ir.Value {
	for i, v := range list {
		list[i] = c.value(v)
	}
	return list
}

func newRegion(f *ir.Func, blocks []*ir.Block) *region { return &region{f: f, blocks: blocks} }

// copy copies the region, and the edges that leave it. Those that lead to its first
// block are for the caller to add.
func (r *region) copy() *regionCopy {
	c := &regionCopy{map[*ir.Block]*ir.Block{}, map[*ir.Value]*ir.Value{}}
	r.copies = append(r.copies, c)
	first := r.blocks[0]
	for _, b := range r.blocks {
		twin := r.f.NewBlock()
		c.blocks[b], twin.Pos = twin, b.Pos
		for _, phi := range b.Phis {
			c.values[phi] = r.f.NewPhi(twin, phi.Type, phi.Pos)
		}
		for _, v := range b.Values {
			c.values[v] = r.f.Clone(v)
			twin.Append(c.values[v])
		}
	}
	for _, b := range r.blocks {
		twin := c.blocks[b]
		for _, v := range twin.Values {
			c.all(v.Args)
		}
		twin.Cond = c.value(b.Cond)
		for _, s := range b.Succs {
			target := c.blocks[s]
			if target == nil {
				target = s
			}
			if s != first {
				twin.AddSucc(target, c.all(s.PhiArgs(b))...)
			}
		}
	}
	return c
}

// repair makes each use of a region's values outside it see the right copy. The
// regions do not overlap.
func repair(f *ir.Func, regions []*region) {
	original, inside := make([]*region, f.NumBlocks()), make([]*region, f.NumBlocks())
	for _, r := range regions {
		for _, b := range r.blocks {
			original[b.ID], inside[b.ID] = r, r
			for _, c := range r.copies {
				inside[c.blocks[b].ID] = r
			}
		}
	}
	type use struct {
		slot **ir.Value
		in   *ir.Block
	}
	var uses []use
	note := func(slot **ir.Value, in *ir.Block) {
		if v := *slot; v != nil && v.Block != nil && original[v.Block.ID] != nil && original[v.Block.ID] != inside[in.ID] {
			uses = append(uses, use{slot, in})
		}
	}
	for _, b := range f.Blocks {
		for v := range b.All {
			for i := range v.Args {
				if v.Op == ir.Phi {
					note(&v.Args[i], b.Preds[i])
				} else {
					note(&v.Args[i], b)
				}
			}
		}
		note(&b.Cond, b)
	}

	variables := map[*ir.Value]*variable{}
	for _, u := range uses {
		v := *u.slot
		if variables[v] == nil {
			variables[v] = newVariable(f, v.Type, v.Pos)
			variables[v].atEnd[v.Block] = v
			for _, c := range original[v.Block.ID].copies {
				variables[v].atEnd[c.blocks[v.Block]] = c.values[v]
			}
		}
		*u.slot = variables[v].entering(u.in)
	}
}
