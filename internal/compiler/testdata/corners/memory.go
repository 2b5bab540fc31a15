package corners

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/internal/compiler/testdata/corners/geometry"
)

type padded struct {
	a int8
	b int64
	c [3]uint16
	d bool
	_ int32
	e struct{}
	f float32
}

func (p padded) sum() uint64 { return uint64(p.a) + uint64(p.b) + uint64(p.c[0]+p.c[1]+p.c[2]) }

func Structs(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	p := padded{a: int8(in[0]), b: int64(in[1]), c: [3]uint16{1: uint16(in[2])}, d: in[3]&1 == 0}
	q := p
	q.c[in[4]%3]++
	w.word(p.sum())
	w.word(q.sum())
	w.bool(p == q)
	q = p
	q.f /= float32(in[5] & 1) // NaN or 0
	w.bool(p == q)
	list := [4]padded{p, 2: q}
	list[in[6]&3].d = true
	for _, e := range list {
		w.bool(e.d)
		w.word(e.sum())
	}
	w.word(uint64(unsafe.Sizeof(p) + unsafe.Offsetof(p.f)))
}

type inner struct{ n int }

func (i *inner) bump()   { i.n++ }
func (i inner) get() int { return i.n }

type outer struct {
	inner
	link *inner
}

func Methods(_, _ int, in, out []uint64) {
	o := outer{inner: inner{int(in[0])}}
	o.link = &o.inner
	get, bump := o.get, o.bump // get copies its receiver now
	bump()
	o.link.bump()
	(*outer).bump(&o)
	out[0], out[1], out[2] = uint64(get()), uint64(o.get()), uint64(outer.get(o))
}

func doubled(a [4]int) [4]int {
	for i := range a {
		a[i] *= 2
	}
	return a
}

func ArraysAreValues(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	a := [4]int{int(in[0]), int(in[1]), 3, 4}
	b := doubled(a)
	for i, v := range a { // ranges over a copy
		a[(i+1)%4] += v
		put(w, v)
	}
	for i, v := range &b { // does not
		b[(i+1)%4] += v
		put(w, v)
	}
	put(w, doubled(b)[in[2]&3])
	put(w, [3]int{}[in[3]%3])
	w.bool(a == b)
	var grid [3][5]int16
	grid[in[4]%3][in[5]%5] = -7
	grid[0], grid[2] = grid[2], grid[0]
	for _, row := range grid {
		put(w, row[in[5]%5])
	}
	put(w, doubled(a)[in[6]%5])
}

func LargeArrays(_, _ int, in, out []uint64) {
	type large struct {
		tag   int8
		cells [300]uint16
	}
	var a, b large
	a.tag, a.cells[in[0]%300] = 5, uint16(in[1])
	b = a
	a = large{}
	a.cells[in[2]%300]++
	for i, v := range b.cells {
		b.cells[299-i] += 1
		out[0] += uint64(v) * uint64(i)
	}
	out[1] = uint64(a.cells[in[0]%300]) + uint64(b.cells[in[0]%300]) + uint64(a.tag+b.tag)
}

func Assignments(_, _ int, in, out []uint64) {
	a, b, i := in[0], in[1], int(in[2]&7)
	a, b = b, a+b
	i, out[i] = i+8, a // uses the old i
	out[i], out[i] = 1, b
	for range in[3] & 7 {
		a, b = b, a
	}
	out[20], out[21] = a, b
}

func Pointers(_, _ int, in, out []uint64) {
	var local uint64
	p, q := &local, &out[1]
	if in[0]&1 == 0 {
		p, q = q, p
	}
	pp := &p
	**pp = in[1]
	*q += 5
	choices := [3]*uint64{p, &out[2], new(uint64)}
	*choices[in[2]%3] ^= 0xff
	out[3] = local + *choices[2]
	if p == &local || choices[in[3]%3] == q {
		out[4] = 1
	}
}

func NilPointers(_, _ int, in, out []uint64) {
	var p *padded
	var array *[4]uint64
	if in[0]&3 != 0 {
		p = &padded{b: 9}
	}
	if in[1]&3 != 0 {
		array = (*[4]uint64)(in)
	}
	for i := range array { // does not read it
		out[i] = uint64(len(array))
	}
	out[5] = uint64(p.b)
	out[6] = array[2]
}

func Slicing(_, n int, in, out []uint64) {
	w := &writer{out: out}
	var none []uint64
	s := in[4:20:30]
	t := s[in[0]&7:][:12]
	t = t[2:len(t):cap(t)]
	w.word(t[0] + uint64(len(t)*100+cap(t)))
	w.word(s[:26][25] + uint64(len(s[16:])))
	w.bool(none == nil)
	w.bool(none[:0] == nil)
	w.bool(s[:0] == nil)
	w.bool([]int{} == nil)
	if n > 5 {
		none = s
	}
	for _, v := range none {
		w.word(v)
	}
	rows := [][]uint64{in[:3], out[50:], {7, 8}}
	w.word(rows[in[1]%3][1])
	w.word([2]uint64(s)[1])
	made := make([]int32, in[2]%5, 4)
	w.word(uint64(len(made)) + uint64(made[:4][in[3]&3]))
}

func sometimes(x uint64) int { return int(int8(x)) % 70 }

func IndexPanics(id, _ int, in, out []uint64) {
	var array [10]uint64
	switch x := in[0]; id % 6 {
	case 0:
		out[0] = in[int(x)]
	case 1:
		out[0] = in[x]
	case 2:
		out[int8(x)] = 1
	case 3:
		out[uint32(x)] = 1
	case 4:
		out[0] = array[sometimes(x)] + 1
	case 5:
		out[0] = uint64("constant"[sometimes(x)%12])
	}
}

func SlicePanics(id, _ int, in, out []uint64) {
	var array [10]uint64
	s, i, j, k := in[:20:40], sometimes(in[0]), sometimes(in[1]), sometimes(in[2])
	switch id % 8 {
	case 0:
		s = s[i:]
	case 1:
		s = s[:j]
	case 2:
		s = s[i:j]
	case 3:
		s = s[i:j:k]
	case 4:
		s = array[i:j]
	case 5:
		s = array[:j:k]
	case 6:
		s = s[in[0]:in[1]]
	case 7:
		s = (*[8]uint64)(s[:j&15])[:]
	}
	out[0] = uint64(len(s)*100 + cap(s))
}

// StoresBeforePanic requires exactly the stores that precede a failed check.
func StoresBeforePanic(id, n int, in, out []uint64) {
	at := id + n/4
	for i := range 6 {
		out[at+i] = in[i] + 1
	}
	for i := range n {
		out[2*i+id%4] += in[i+id/4]
	}
}

// Aliases has adjacent accesses with others between, which may be to the same place.
func Aliases(_, _ int, in, out []uint64) {
	words, i := (*[8]uint64)(out), in[0]&7
	a := words[0]
	words[i] = 5
	b := words[1]
	words[2] = a + 1
	words[i] += 7
	words[3] = b + 2
	words[4] = 3
	words[i^1] = 9
	words[5] = 4
}

func CopyAndClear(_, _ int, in, out []uint64) {
	copy(out, in)
	out[60] = uint64(copy(out[in[0]&7:20], out[in[1]&7:]))
	copy(out[21:25], out[22:])
	copy(out[31:35], out[30:])
	clear(out[40 : 40+in[2]&7])
	var bytes [12]byte
	out[61] = uint64(copy(bytes[in[3]&7:], "corner"))
	copy(bytes[1:], bytes[:in[4]%12])
	var records [3]padded
	records[0].a = 4
	copy(records[in[5]%3:], records[:])
	for i, b := range bytes {
		out[62] += uint64(b) << (5 * i)
	}
	out[63] = uint64(records[1].a + records[2].a*2)
}

func Strings(_, _ int, in, out []uint64) {
	name := "short"
	if in[0]&1 == 0 {
		name = "rather longer, é"
	}
	tail := name[in[1]%5:]
	for i := range len(tail) {
		out[i] = uint64(tail[i])
	}
	out[30] = uint64(len(names[in[2]%3])) + uint64(names[in[2]%3][0])
}

type entry struct {
	key    int8
	weight float32
	rest   []uint16
	next   *inner
}

var (
	squares = [...]int32{0, 1, 4, 9, 16, 7: -49}
	primes  = []uint8{2, 3, 5, 7, 11, 13}
	names   = [3]string{"one", "two", "three"}
	entries = [2]entry{{-1, 0.5, []uint16{1, 2, 3}, &inner{6}}, {key: 9, rest: []uint16{2: 4}}}
	factor  = 3
	blank   [5]uint64
)

func total(s []uint8) (sum uint64) {
	for _, v := range s {
		sum += uint64(v)
	}
	return sum
}

func Tables(_, _ int, in, out []uint64) {
	e := &entries[in[0]&1]
	out[0] = uint64(squares[in[1]&7]) + uint64(squares[3])
	out[1] = total(primes[in[2]%6:]) * uint64(factor)
	out[2] = uint64(e.key) + uint64(e.weight*4) + uint64(e.rest[in[3]%3]) + blank[in[4]%5]
	for i, v := range squares {
		out[3] += uint64(v) << i
	}
	out[4] = uint64(e.next.n)
}

var (
	checksums = func() (table [256]uint32) {
		for i := range table {
			table[i] = uint32(i)
			for range 8 {
				table[i] = table[i]>>1 ^ 0xedb88320&-(table[i]&1)
			}
		}
		return table
	}()
	roots    = makeRoots(5000)[1:]
	infinity = float32(math.Inf(-1))
	derived  = [2]int32{squares[2] * int32(factor), geometry.Point[int32]{X: 1}.Add(geometry.Point[int32]{X: 4}).X}
)

func makeRoots(n int) []float64 {
	table := make([]float64, n)
	for i := range upTo(n) {
		table[i] = math.Sqrt(float64(i)) + math.Floor(float64(i)/3)
	}
	return table
}

func ComputedTables(_, _ int, in, out []uint64) {
	out[0] = uint64(checksums[byte(in[0])])
	out[1] = math.Float64bits(roots[in[1]%4999] + roots[3])
	out[2] = uint64(math.Float32bits(infinity))
	out[3] = uint64(derived[in[2]&1])
}

func OtherPackages(_, _ int, in, out []uint64) {
	p := geometry.Point[int32]{X: int32(in[0]), Y: 2}
	p = p.Add(p)
	p.Scale(int32(in[1]))
	out[0] = uint64(p.X + p.Y)
	out[1] = uint64(geometry.Step(int(in[2] % 5)).Y)
}

func Atomics(_, _ int, in, out []uint64) {
	w := &writer{out: out[8:]}
	w.word(atomic.AddUint64(&out[0], in[0]))
	w.word(atomic.SwapUint64(&out[0], in[1]))
	w.bool(atomic.CompareAndSwapUint64(&out[0], in[1]&^1, 7))
	w.word(atomic.OrUint64(&out[0], 0xf0) + atomic.AndUint64(&out[0], in[2]))
	atomic.StoreUint64(&out[1], atomic.LoadUint64(&out[0]))
	half := (*atomic.Int32)(unsafe.Pointer(&out[2]))
	put(w, half.Add(-3))
	var counter atomic.Int32
	var flag atomic.Bool
	counter.Store(int32(in[3]))
	w.bool(counter.CompareAndSwap(1, 5) != flag.Swap(true))
	put(w, counter.Add(2)+counter.Load())
}

func Unsafe(_, _ int, in, out []uint64) {
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(in))), 8*len(in))
	out[0] = uint64(bytes[in[0]%64])
	word := in[1]
	*(*uint16)(unsafe.Add(unsafe.Pointer(&word), 2)) = 0xbeef
	out[1] = word
	x := float64(int8(in[2]))
	out[2] = *(*uint64)(unsafe.Pointer(&x))
}

// FreshVariables requires a new, zero variable in each iteration.
func FreshVariables(_, n int, in, out []uint64) {
	for i := range n {
		var counts [4]uint64
		counts[in[i]&3]++
		p := &counts[0]
		if in[i]&4 == 0 {
			p = &counts[in[i]>>3&3]
		}
		out[i] = *p + counts[1]*2
	}
}
