package kerneltest

import "github.com/purecuda/purecuda/kernel"

// vectors reverses each 16 bytes, as elements of four widths.
//
//cuda:kernel
func vectors(t kernel.Thread, f32 []float32, f64 []float64, u16 []uint16, u8 []byte) {
	i := t.Index()
	staged := kernel.Shared[[4 * 32]float32](t)[:]
	kernel.Store4(staged, 4*i, kernel.Load4(f32, 4*i, kernel.Streaming))
	a := kernel.Load4(staged, 4*i)
	kernel.Store4(f32, 4*i, [4]float32{a[3], a[2], a[1], a[0]}, kernel.SkipL1)

	b := kernel.Load2(f64, 2*i)
	kernel.Store2(f64, 2*i, [2]float64{b[1], b[0]})
	c, d := kernel.Load8(u16, 8*i), kernel.Load16(u8, 16*i)
	for k := range 4 {
		c[k], c[7-k] = c[7-k], c[k]
	}
	for k := range 8 {
		d[k], d[15-k] = d[15-k], d[k]
	}
	kernel.Store8(u16, 8*i, c)
	kernel.Store16(u8, 16*i, d)
}

type mixed struct {
	A int8
	B float64
	C [3]uint16
}

//cuda:kernel
func hints(t kernel.Thread, out [][3]mixed, in []mixed) {
	o, p := &out[t.Index()], &in[t.Index()]
	kernel.Store(&o[0], kernel.Load(p, kernel.ReadOnly), kernel.Streaming)
	kernel.Store(&o[1], kernel.Load(p, kernel.Streaming), kernel.SkipL1)
	kernel.Store(&o[2], kernel.Load(p, kernel.SkipL1), kernel.ReadOnly)
}

type halved struct {
	Half        kernel.Float16
	Brain       kernel.BFloat16
	Half32, B32 float32
}

//cuda:kernel
func halves(t kernel.Thread, out []halved, in []float32) {
	for i := range t.Range(len(in)) {
		h, b := kernel.ToFloat16(in[i]), kernel.ToBFloat16(in[i])
		out[i] = halved{h, b, h.Float32(), b.Float32()}
	}
}

// product adds a×b to c, with a warp for each 16×16 tile. c has n columns.
func product[T kernel.Float16 | kernel.BFloat16](t kernel.Thread, c []float32, a, b []T, n, depth int) {
	row, col := t.BlockIdx().Y*kernel.MatrixTileSize, t.BlockIdx().X*kernel.MatrixTileSize
	var sum kernel.MatrixAccumulator
	sum.Load(t, c[row*n+col:], n)
	for k := 0; k < depth; k += kernel.MatrixTileSize {
		kernel.MatrixMulAdd(t, &sum, a[row*depth+k:], depth, b[k*n+col:], n)
	}
	sum.Store(t, c[row*n+col:], n)
}

//cuda:kernel
func productFloat16(t kernel.Thread, c []float32, a, b []kernel.Float16, n, depth int) {
	product(t, c, a, b, n, depth)
}

//cuda:kernel
func productBFloat16(t kernel.Thread, c []float32, a, b []kernel.BFloat16, n, depth int) {
	product(t, c, a, b, n, depth)
}

// copyAsync stages 128 elements in four ways, of which the input may have fewer.
// It writes each stage out backwards, so that threads read what others copied.
//
//cuda:kernel block=32
func copyAsync(t kernel.Thread, out [][4]float32, in []float32) {
	stages := kernel.Shared[[4][128]float32](t)
	from := func(i int) []float32 { return in[min(i, len(in)):] }
	i := 4 * t.Index()
	kernel.CopyAsync(t, stages[0][i:i+4], from(i))
	t.CommitCopies()
	for k := i; k < i+4; k += 2 {
		kernel.CopyAsync(t, stages[1][k:k+2], from(k))
	}
	t.CommitCopies()
	t.WaitCopies(1)
	t.Sync()
	for k := i; k < i+4; k++ {
		out[k][0] = stages[0][127-k]
		kernel.CopyAsync(t, stages[2][k:k+1], from(k))
	}
	kernel.CopyAsyncFill(t, stages[3][i:i+4], from(i), -1)
	t.WaitCopies(0)
	t.Sync()
	for k := i; k < i+4; k++ {
		out[k][1], out[k][2], out[k][3] = stages[1][127-k], stages[2][127-k], stages[3][127-k]
	}
}
