package sim

// The Go form of the kernel in package scatter, which batches of copies run as.
func init() {
	type entry struct{ Dst, Src, Size uint64 }
	k, _ := NewKernel(func(g *Grid, table [168]entry) { // the signature is valid
		// Backwards, since a GPU keeps to no order.
		for i := int(g.Blocks[0]) - 1; i >= 0; i-- {
			e := table[i]
			copy(g.Bytes(e.Dst)[:e.Size], g.Bytes(e.Src)[:e.Size])
		}
	})
	Register("purecuda_scatter", k)
}
