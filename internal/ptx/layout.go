package ptx

import (
	"maps"
	"slices"
)

// SharedLayout is where a kernel's variables lie in a block's shared memory.
type SharedLayout struct {
	// Offsets has every shared variable that the kernel can reach. An array
	// without a size is the dynamic shared memory, and lies at Size.
	Offsets map[*Variable]int64
	Size    int64 // the static shared memory, in bytes
}

// SharedLayout lays out shared memory as NVIDIA's assembler does. It counts the
// variables declared in the kernel and in every function that it can call, and
// those outside functions that any of them names.
func (c *Checked) SharedLayout(kernel *Function) SharedLayout {
	reached := map[*symbol]bool{}
	for pending := []*symbol{c.symbols[kernel.Name]}; len(pending) > 0; {
		s := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; !reached[s] {
			reached[s] = true
			pending = append(pending, s.uses...)
		}
	}
	var variables []*Variable
	for _, s := range slices.SortedFunc(maps.Keys(reached), func(a, b *symbol) int { return a.index - b.index }) {
		variables = append(variables, s.shared...)
	}

	l := SharedLayout{Offsets: map[*Variable]int64{}}
	for _, v := range variables {
		if v.Size() > 0 {
			l.Offsets[v] = alignUp(l.Size, v.Alignment())
			l.Size = min(l.Offsets[v]+v.Size()*int64(max(v.Count, 1)), MaxVariableSize) // so that the sum cannot overflow
		}
	}
	l.Size = alignUp(l.Size, max(c.dynamicAlign, 1))
	for _, v := range variables {
		if v.Size() == 0 {
			l.Offsets[v] = l.Size
		}
	}
	return l
}
