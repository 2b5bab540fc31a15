package kernelbench

// The kernels in this file are limited by the speed of memory.

import "github.com/purecuda/purecuda/kernel"

//cuda:kernel
func saxpy(t kernel.Thread, out, x, y []float32, a float32) {
	if i := t.Index(); i < len(out) {
		out[i] = a*x[i] + y[i]
	}
}

//cuda:kernel block=256
func reduction(t kernel.Thread, total *float32, x []float32) {
	var sum float32
	for i := range t.Range(len(x)) {
		sum += x[i]
	}
	sum = kernel.BlockSum(t, sum)
	if t.ThreadIdx().X == 0 {
		kernel.AtomicAdd(total, sum)
	}
}

// scan gives each block a row, and writes the row's running sums.
//
//cuda:kernel block=256
func scan(t kernel.Thread, out, in []int32, cols int) {
	totals := kernel.Shared[[8]int32](t)
	row, lane, warp := t.BlockIdx().X*cols, t.Lane(), t.Warp()
	var carry int32
	for start := 0; start < cols; start += 256 {
		i := start + t.ThreadIdx().X
		var v int32
		if i < cols {
			v = in[row+i]
		}
		for d := 1; d < kernel.WarpSize; d *= 2 {
			if before := kernel.ShuffleUp(t, v, d); lane >= d {
				v += before
			}
		}
		if lane == kernel.WarpSize-1 {
			totals[warp] = v
		}
		t.Sync()
		v += carry
		for w, total := range totals {
			if w < warp {
				v += total
			}
			carry += total
		}
		if i < cols {
			out[row+i] = v
		}
		t.Sync()
	}
}

//cuda:kernel block=256
func histogram(t kernel.Thread, counts []uint32, data []byte) {
	local := kernel.Shared[[256]uint32](t)
	bin := t.ThreadIdx().X
	local[bin] = 0
	t.Sync()
	for i := range t.Range(len(data)) {
		kernel.AtomicAdd(&local[data[i]], 1)
	}
	t.Sync()
	kernel.AtomicAdd(&counts[bin], local[bin])
}

//cuda:kernel
func stencil(t kernel.Thread, out, in []float32, width, height int) {
	x, y := t.Index(), t.IndexY()
	if x < 1 || y < 1 || x >= width-1 || y >= height-1 {
		return
	}
	i := y*width + x
	out[i] = 0.2 * (in[i] + in[i-1] + in[i+1] + in[i-width] + in[i+width])
}

//cuda:kernel block=256
func softmax(t kernel.Thread, out, in []float32, cols int) {
	start, first := t.BlockIdx().X*cols, t.ThreadIdx().X
	x, y := in[start:start+cols], out[start:start+cols]

	largest := kernel.Inf(-1)
	for i := first; i < cols; i += 256 {
		largest = max(largest, x[i])
	}
	largest = kernel.BlockMax(t, largest)

	var sum float32
	for i := first; i < cols; i += 256 {
		sum += kernel.Exp(x[i] - largest)
	}
	scale := 1 / kernel.BlockSum(t, sum)
	for i := first; i < cols; i += 256 {
		y[i] = kernel.Exp(x[i]-largest) * scale
	}
}

//cuda:kernel block=256
func rmsNorm(t kernel.Thread, out, in, weight []float32) {
	cols := len(weight)
	start, first := t.BlockIdx().X*cols, t.ThreadIdx().X
	x, y := in[start:start+cols], out[start:start+cols]

	var squares float32
	for i := first; i < cols; i += 256 {
		squares += x[i] * x[i]
	}
	scale := kernel.Rsqrt(kernel.BlockSum(t, squares)/float32(cols) + 1e-6)
	for i := first; i < cols; i += 256 {
		y[i] = x[i] * scale * weight[i]
	}
}

// transpose moves a 32×32 tile with each block. n is a multiple of 32.
//
//cuda:kernel block=256
func transpose(t kernel.Thread, out, in []float32, n int) {
	tile := kernel.Shared[[32][36]float32](t)
	id, left, top := t.ThreadIdx().X, t.BlockIdx().X*32, t.BlockIdx().Y*32

	row, col := id/8, id%8*4
	from := (top+row)*n + left + col
	kernel.CopyAsync(t, tile[row][col:col+4], in[from:from+4])
	t.CommitCopies()
	t.WaitCopies(0)
	t.Sync()

	for k := range 4 {
		x, y := id%32, id/32+8*k
		out[(left+y)*n+top+x] = tile[x][y]
	}
}
