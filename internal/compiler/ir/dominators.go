package ir

import "slices"

// Order removes the blocks that cannot be reached, and sorts the rest in reverse
// postorder, so that each comes after the blocks that dominate it.
func (f *Func) Order() {
	seen := make([]bool, f.blocks)
	order := make([]*Block, 0, len(f.Blocks))
	var visit func(*Block)
	visit = func(b *Block) {
		seen[b.ID] = true
		for _, s := range slices.Backward(b.Succs) {
			if !seen[s.ID] {
				visit(s)
			}
		}
		order = append(order, b)
	}
	visit(f.Blocks[0])
	for _, b := range f.Blocks {
		for !seen[b.ID] && len(b.Succs) > 0 {
			b.RemoveSucc(b.Succs[0])
		}
	}
	slices.Reverse(order)
	f.Blocks = order
}

// Dominators is a function's dominator tree. It knows nothing of later blocks.
type Dominators struct {
	Preorder []*Block // each block is followed at once by those that it dominates
	nodes    []domNode
}

type domNode struct {
	parent      *Block
	index       int // in reverse postorder
	first, last int // its subtree in Preorder
}

// Dominators calls [Func.Order], and then finds the dominator tree by the
// iterative method of Cooper, Harvey and Kennedy.
func (f *Func) Dominators() *Dominators {
	f.Order()
	d := &Dominators{nodes: make([]domNode, f.blocks)}
	for i, b := range f.Blocks {
		d.nodes[b.ID].index = i
	}
	entry := f.Blocks[0]
	d.nodes[entry.ID].parent = entry
	for changed := true; changed; {
		changed = false
		for _, b := range f.Blocks[1:] {
			var parent *Block
			for _, p := range b.Preds {
				if d.nodes[p.ID].parent != nil {
					parent = d.commonAncestor(p, parent)
				}
			}
			if d.nodes[b.ID].parent != parent {
				d.nodes[b.ID].parent, changed = parent, true
			}
		}
	}

	children := make([][]*Block, f.blocks)
	for _, b := range f.Blocks[1:] {
		parent := d.nodes[b.ID].parent
		children[parent.ID] = append(children[parent.ID], b)
	}
	var number func(*Block)
	number = func(b *Block) {
		d.nodes[b.ID].first = len(d.Preorder)
		d.Preorder = append(d.Preorder, b)
		for _, c := range children[b.ID] {
			number(c)
		}
		d.nodes[b.ID].last = len(d.Preorder) - 1
	}
	number(entry)
	return d
}

func (d *Dominators) commonAncestor(a, b *Block) *Block {
	for b != nil && a != b {
		if d.nodes[a.ID].index > d.nodes[b.ID].index {
			a = d.nodes[a.ID].parent
		} else {
			b = d.nodes[b.ID].parent
		}
	}
	return a
}

// Dominates reports whether every path to b passes through a, which may be b.
func (d *Dominators) Dominates(a, b *Block) bool {
	at := d.nodes[b.ID].first
	return d.nodes[a.ID].first <= at && at <= d.nodes[a.ID].last
}

// CompareOrder compares the places of two blocks in reverse postorder.
func (d *Dominators) CompareOrder(a, b *Block) int { return d.nodes[a.ID].index - d.nodes[b.ID].index }

// LastDominated returns the last block in Preorder that b dominates.
func (d *Dominators) LastDominated(b *Block) *Block { return d.Preorder[d.nodes[b.ID].last] }

// EntersCycle reports whether an edge goes back to b. Every cycle has such a block.
func (d *Dominators) EntersCycle(b *Block) bool {
	return slices.ContainsFunc(b.Preds, func(p *Block) bool { return d.nodes[p.ID].index >= d.nodes[b.ID].index })
}
