package kernelbench

// The kernels in this file are limited by arithmetic.

import "github.com/purecuda/purecuda/kernel"

// tiledProduct multiplies n×n matrices, with one element for each thread. n is a
// multiple of 16.
//
//cuda:kernel block=16x16
func tiledProduct(t kernel.Thread, c, a, b []float32, n int) {
	as := kernel.Shared[[16][16]float32](t)
	bs := kernel.Shared[[16][16]float32](t)
	x, y := t.ThreadIdx().X, t.ThreadIdx().Y
	row, col := t.IndexY(), t.Index()

	var sum float32
	for k0 := 0; k0 < n; k0 += 16 {
		as[y][x] = a[row*n+k0+x]
		bs[y][x] = b[(k0+y)*n+col]
		t.Sync()
		for k := range 16 {
			sum += as[y][k] * bs[k][x]
		}
		t.Sync()
	}
	c[row*n+col] = sum
}

// blockedProduct keeps 4×4 elements in each thread's registers. n is a multiple of 64.
//
//cuda:kernel block=16x16
func blockedProduct(t kernel.Thread, c, a, b []float32, n int) {
	as := kernel.Shared[[16][64]float32](t) // transposed
	bs := kernel.Shared[[16][64]float32](t)
	x, y := t.ThreadIdx().X, t.ThreadIdx().Y
	id := y*16 + x
	top, left := t.BlockIdx().Y*64, t.BlockIdx().X*64

	var sum [4][4]float32
	for k0 := 0; k0 < n; k0 += 16 {
		for i := range 4 {
			e := id + i*256
			as[e%16][e/16] = a[(top+e/16)*n+k0+e%16]
			bs[e/64][e%64] = b[(k0+e/64)*n+left+e%64]
		}
		t.Sync()
		for k := range 16 {
			var u, v [4]float32
			for i := range 4 {
				u[i], v[i] = as[k][y*4+i], bs[k][x*4+i]
			}
			for i := range 4 {
				for j := range 4 {
					sum[i][j] += u[i] * v[j]
				}
			}
		}
		t.Sync()
	}
	for i := range 4 {
		for j := range 4 {
			c[(top+y*4+i)*n+left+x*4+j] = sum[i][j]
		}
	}
}

type body struct{ x, y, z, mass float32 }

// nBody finds each body's acceleration. The number of bodies is a multiple of 256.
//
//cuda:kernel block=256
func nBody(t kernel.Thread, accelerations, bodies []body) {
	tile := kernel.Shared[[256]body](t)
	me := bodies[t.Index()]
	var a body
	for start := 0; start < len(bodies); start += len(tile) {
		tile[t.ThreadIdx().X] = bodies[start+t.ThreadIdx().X]
		t.Sync()
		for _, other := range tile {
			dx, dy, dz := other.x-me.x, other.y-me.y, other.z-me.z
			r := kernel.Rsqrt(dx*dx + dy*dy + dz*dz + 0.01)
			pull := other.mass * r * r * r
			a.x += dx * pull
			a.y += dy * pull
			a.z += dz * pull
		}
		t.Sync()
	}
	accelerations[t.Index()] = a
}

//cuda:kernel
func mandelbrot(t kernel.Thread, steps []int32, width, height, limit int) {
	px, py := t.Index(), t.IndexY()
	if px >= width || py >= height {
		return
	}
	cx, cy := 3*float32(px)/float32(width)-2, 2*float32(py)/float32(height)-1
	var x, y float32
	n := 0
	for ; n < limit && x*x+y*y <= 4; n++ {
		x, y = x*x-y*y+cx, 2*x*y+cy
	}
	steps[py*width+px] = int32(n)
}
