package backend

// This file combines loads, or stores, of adjacent and aligned memory into one
// instruction of 64 or 128 bits.

import (
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// findVectors returns an entry for each load and store of b that is in a vector.
// That of the first load, or of the last store, lists the lanes. The others are nil.
func findVectors(b *ir.Block, zeros ir.Zeros) map[*ir.Value][]*ir.Value {
	vectors := map[*ir.Value][]*ir.Value{}
	for _, space := range []ir.Space{ir.Global, ir.Shared, ir.Local} {
		// A run is accesses whose order does not matter.
		var run []*ir.Value
		flush := func() {
			groupRun(run, zeros, vectors)
			run = nil
		}
		for _, v := range b.Values {
			access, isAccess := v.Aux.(ir.Access)
			switch {
			case !isAccess && v.HasEffect(), isAccess && access.Space&space != 0 && access.Space != space:
				flush()
			case access.Space == space:
				const longestRun = 256
				if len(run) == longestRun || len(run) > 0 && !commutes(v, run) {
					flush()
				}
				run = append(run, v)
			}
		}
		flush()
	}
	return vectors
}

func commutes(v *ir.Value, run []*ir.Value) bool {
	if v.Op == ir.Load || run[0].Op == ir.Load {
		return v.Op == run[0].Op
	}
	base, offset := splitAddress(v.Args[0])
	return !slices.ContainsFunc(run, func(other *ir.Value) bool {
		b, o := splitAddress(other.Args[0])
		return b != base || o < offset+v.Aux.(ir.Access).Size && offset < o+other.Aux.(ir.Access).Size
	})
}

func groupRun(run []*ir.Value, zeros ir.Zeros, vectors map[*ir.Value][]*ir.Value) {
	type place struct {
		base, guard  *ir.Value
		offset, size int64
		qualifiers   string
	}
	placeOf := func(v *ir.Value) place {
		base, offset := splitAddress(v.Args[0])
		return place{base, v.Guard(), offset, v.Aux.(ir.Access).Size, v.Aux.(ir.Access).Qualifiers}
	}
	index := map[place]int{}
	for i, v := range slices.Backward(run) {
		index[placeOf(v)] = i
	}
	for _, log := range []int{4, 3} {
		width := int64(1) << log
		for _, v := range run {
			p := placeOf(v)
			aligned := v.Aux.(ir.Access).Align >= width || zeros.Of(p.base) >= log && p.offset%width == 0
			if !aligned || p.size < 4 || p.size >= width {
				continue
			}
			var lanes []*ir.Value
			first, last := len(run), 0
			for range width / p.size {
				if i, ok := index[p]; ok {
					if _, taken := vectors[run[i]]; !taken {
						lanes, first, last = append(lanes, run[i]), min(first, i), max(last, i)
					}
				}
				p.offset += p.size
			}
			if int64(len(lanes)) < width/p.size {
				continue
			}
			for _, lane := range lanes {
				vectors[lane] = nil
			}
			if v.Op == ir.Load {
				vectors[run[first]] = lanes
			} else {
				vectors[run[last]] = lanes
			}
		}
	}
}
