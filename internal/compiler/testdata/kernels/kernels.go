// Package kernels holds kernels for the tests of what the compiler emits and refuses.
package kernels

import (
	"sync/atomic"

	"github.com/purecuda/purecuda/kernel"
)

func scale(t kernel.Thread, x []float32, a float32) {
	if i := t.Index(); i < len(x) {
		x[i] *= a
	}
}

func loops(t kernel.Thread, x []int32) {
	for i := range t.Range(len(x)) {
		x[i]++
	}
	for i := range x {
		x[i]++
	}
	for i := range len(x) {
		x[i]++
	}
	for i := len(x) - 1; i >= 0; i-- {
		x[i]++
	}
	for i := 1; i < len(x)-1; i++ {
		x[i] = x[i-1] + x[i+1]
	}
	if len(x) > 0 {
		x[t.Index()%len(x)] = 0
	}
}

func smallArrays(_ kernel.Thread, x *[16]float32) {
	var m [4][4]float32
	for i := range 4 {
		for j := range 4 {
			m[j][i] = x[4*i+j]
		}
	}
	for i, row := range m {
		copy(x[4*i:], row[:])
	}
}

func sharedTile(t kernel.Thread) {
	tile := kernel.Shared[[16][16]float32](t)
	at := t.ThreadIdx()
	tile[at.Y][at.X] = tile[at.X][at.Y]
}

type point struct{ x, y, z, w float32 }

func points(t kernel.Thread, p []point) {
	if i := t.Index(); i < len(p) {
		p[i] = point{p[i].y, p[i].x, p[i].w, p[i].z}
	}
}

func divisions(t kernel.Thread, x []int) {
	x[0] = x[1]/7 + x[2]%16 + t.Index()/3
}

func fusing(_ kernel.Thread, x *[3]float32, y *[3]float64) {
	x[0] = x[0]*x[1] + x[2]
	y[0] = float64(y[0]*y[1]) + y[2]
}

func histogram(t kernel.Thread, counts *[256]uint32, data []byte) {
	for i := range t.Range(len(data)) {
		atomic.AddUint32(&counts[data[i]], 1)
	}
}

func needsAmpere(t kernel.Thread) { t.CommitCopies() }

func größe(_ kernel.Thread, x []int) { x[0] = 1 }

// A7 has a name that ptxas keeps for itself.
func A7(kernel.Thread) {}

// The kernels below are run. Each takes a slice of results and a number.

// barriers has threads that fail between barriers, in different iterations.
func barriers(t kernel.Thread, x []int64, n int) {
	values := kernel.Shared[[64]int64](t)
	id := t.ThreadIdx().X
	values[id] = 0
	for round := range n {
		values[id] += x[id+round*(id%2)] - x[0] + 1
		t.Sync()
		_ = kernel.ShuffleXor(t, round, 2)
	}
	if total := int64(t.SyncCount(true)); id == 0 {
		x[0], x[1] = total, values[62]
	}
}

// waitsForPanic waits for a flag that the thread which panics was to set.
func waitsForPanic(t kernel.Thread, x []int64, n int) {
	if t.Index() == 32 {
		atomic.StoreInt64(&x[n], 1)
	}
	if t.Index() == 0 {
		for atomic.LoadInt64(&x[1]) == 0 {
		}
		x[0] = 1
	}
}

// lock adds to x[0] under a lock in x[1].
func lock(_ kernel.Thread, x []int64, n int) {
	for !atomic.CompareAndSwapInt64(&x[1], 0, 1) {
	}
	x[0] += int64(n)
	atomic.StoreInt64(&x[1], 0)
}

// spaces has pointers that may be to global, shared or local memory, or nil.
func spaces(t kernel.Thread, x []int64, n int) {
	id := t.ThreadIdx().X
	shared := kernel.Shared[[64]int64](t)
	pointers := kernel.Shared[[64]*int64](t)
	var local int64
	shared[id], pointers[id] = 0, &shared[id]
	var p *int64
	switch id % n {
	case 0:
		p = &x[id]
	case 1:
		p = pointers[id]
	case 2:
		p = &local
	}
	if p != nil {
		*p = 1
	}
	if p == &shared[id] {
		*p += 2
	}
	x[id] += 10*shared[id] + 100*local
}

func prints(t kernel.Thread, x []int64, n int) {
	if t.Index() == 0 {
		println("100%:", n, uint8(n), n < 0, float32(n)/4, ^uint64(x[0]))
	}
}

const halfThree = kernel.Float16(0x4200)

var halfSigns = [2]kernel.Float16{0, kernel.Float16(0x8000)}

func fromBits[T ~uint16]() T { return T(uint16(17408)) }

// doubled has branches that are wrong for a Float16, but are not taken for one.
func doubled[T kernel.Number](v T) T {
	if h, ok := any(v).(kernel.Float16); ok {
		return T(kernel.ToFloat16(2 * h.Float32()))
	}
	return T(float32(v)) * 2
}

// halfBits does what a kernel may do with a Float16.
func halfBits(t kernel.Thread, x *[16]kernel.Float16, n int) {
	const five uint16 = 17664
	x[0], x[2], x[4] = kernel.Float16(0x3c00), kernel.Float16(uint16(16384)), halfThree
	x[6], x[8] = fromBits[kernel.Float16](), kernel.Float16(five)
	x[1] = doubled(x[3])
	x[5], x[7] = kernel.Float16(n), kernel.Float16(uint16(x[9])&0x7fff)
	if x[10] == 0 || x[10] != x[11] {
		x[10], x[11] = 0, kernel.Shuffle(t, halfSigns[n&1], 0)
	}
}
