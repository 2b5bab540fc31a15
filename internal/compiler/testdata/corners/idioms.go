package corners

// These are as programmers write them, and several call the standard library.

import (
	"cmp"
	"encoding/binary"
	"image/color"
	"iter"
	"math"
	"math/bits"
	"slices"
	"sort"
	"sync/atomic"
	"unicode/utf8"
	"unsafe"
)

func EncodingBinary(id, n int, in, out []uint64) {
	var b [24]byte
	binary.LittleEndian.PutUint64(b[id%9:], in[0])
	binary.BigEndian.PutUint32(b[12+id%5:], uint32(in[1]))
	out[0] = uint64(binary.BigEndian.Uint16(b[n&15:]))
	out[1] = binary.LittleEndian.Uint64(b[8:])
	k := binary.PutUvarint(b[:], in[2])
	v, m := binary.Uvarint(b[:k])
	out[2], out[3] = v, uint64(m)
}

func UTF8(id, n int, in, out []uint64) {
	var b [8]byte
	k := utf8.EncodeRune(b[:], rune(in[0]&0x1fffff))
	r, size := utf8.DecodeRune(b[:k])
	out[0], out[1] = uint64(r), uint64(size)
	r, size = utf8.DecodeRuneInString("héllo, 世界"[id%12:])
	out[2], out[3] = uint64(r), uint64(size)
}

func ImageColor(id, n int, in, out []uint64) {
	y, cb, cr := color.RGBToYCbCr(uint8(in[0]), uint8(in[1]), uint8(in[2]))
	r, g, b := color.YCbCrToRGB(y, cb, cr)
	var c color.Color = color.NRGBA{r, g, b, uint8(in[3])}
	r2, g2, b2, a2 := c.RGBA()
	out[0], out[1], out[2], out[3] = uint64(r2), uint64(g2), uint64(b2), uint64(a2)
}

func SortedArray(id, n int, in, out []uint64) {
	var a [16]int32
	for i := range a {
		a[i] = int32(in[i])
	}
	for i := 1; i < len(a); i++ {
		for j := i; j > 0 && cmp.Less(a[j], a[j-1]); j-- {
			a[j], a[j-1] = a[j-1], a[j]
		}
	}
	i, ok := slices.BinarySearch(a[:], int32(in[id%20]))
	out[0] = uint64(i)
	if ok {
		out[1] = 1
	}
	out[2] = uint64(sort.Search(len(a), func(i int) bool { return a[i] >= 3 }))
	slices.Reverse(a[id%4:])
	out[3] = uint64(slices.Max(a[:n&7+1])) + uint64(slices.IndexFunc(a[:], func(v int32) bool { return v < 0 }))
	for i, v := range slices.Backward(a[:]) {
		out[8+i] = uint64(v)
	}
	for c := range slices.Chunk(in, id%7+1) {
		out[4] = out[4]*3 + c[len(c)-1]
	}
	out[5] = uint64(cmp.Or(cmp.Compare(in[0], in[1]), cmp.Compare(math.Float64frombits(in[2]), math.Float64frombits(in[3]))))
	out[6] = uint64(slices.Compare(in[:3], in[1:4]))
	out[7] = uint64(len(slices.Compact(a[:])))
}

type stack[T any] struct {
	items [6]T
	n     int
}

func (s *stack[T]) push(v T) { s.items[s.n] = v; s.n++ }
func (s *stack[T]) pop() T   { s.n--; return s.items[s.n] }

func StackOfSlices(id, n int, in, out []uint64) {
	var s stack[[]uint64]
	var local [4]uint64
	s.push(in[:n&31])
	s.push(local[:])
	for k := 0; s.n > 0 && k < 60; k++ {
		p := s.pop()
		if len(p) > 1 {
			s.push(p[:len(p)/2])
			s.push(p[len(p)/2:])
		} else if len(p) == 1 {
			p[0] += uint64(k)
			out[k] = p[0]
		}
	}
	out[63] = local[id&3]
}

type flags struct {
	a int16
	b [2]bool
}
type middle struct {
	flags
	*stack[int8]
	f float32
}

func (i *flags) flip() int16 { i.b[i.a&1] = !i.b[i.a&1]; i.a--; return i.a }
func (i flags) get() int16   { return i.a }

func MethodValues(id, n int, in, out []uint64) {
	m := middle{flags: flags{a: int16(in[0])}, stack: new(stack[int8])}
	get, flip, expr := m.get, m.flip, (*middle).flip
	flip()
	expr(&m)
	m.push(int8(in[1]))
	out[0], out[1], out[2] = uint64(get()), uint64(m.get()), uint64(m.pop())
	if id%5 == 0 {
		m.stack = nil
	}
	out[3] = 1
	m.stack.n++
}

func RangeMutation(id, n int, in, out []uint64) {
	a := [5]uint64(in[id%3:])
	for i, v := range a {
		a[(i+1)%5] += v
		out[i] = v
	}
	for i, v := range &a {
		a[(i+1)%5] += v
		out[5+i] = v
	}
	s := in[:6]
	for i, v := range s {
		s = s[:len(s)-1]
		in[i+1] ^= v
		out[10+i] = v
		i += 2
		_ = i
	}
	var i int
	var arr [3]int
	for i, arr[i] = range [3]int{7, 8, 9} {
	}
	out[20], out[21], out[22] = uint64(arr[0]), uint64(arr[1]), uint64(arr[2])
	var u uint8
	for u = range uint8(in[0]) {
		out[23] += uint64(u)
	}
	for j := range int8(in[1]) {
		out[24] += uint64(j)
	}
	out[25] = uint64(u)
	var np *[4]int
	for k := range np {
		out[26] += uint64(k)
	}
}

func SelfAssignment(id, n int, in, out []uint64) {
	type p struct{ x, y uint64 }
	v := p{in[0], in[1]}
	v = p{v.y, v.x}
	a := [3]uint64{in[2], in[3], in[4]}
	a = [3]uint64{a[2], a[0], a[id%3]}
	q := &v
	*q = p{y: q.x}
	var big [300]uint64
	big[id] = in[5]
	big = [300]uint64{1: big[id], 299: big[1]}
	var other [300]uint64
	other[n&7] = 9
	big, other = other, big
	out[0], out[1], out[2], out[3], out[4] = v.x, v.y, a[0], a[1], a[2]
	out[5], out[6], out[7] = other[1], other[299], big[n&7]
	if big == other {
		out[8] = 1
	}
}

func SmallWraps(id, n int, in, out []uint64) {
	for i := int8(120); i > 0; i += int8(id%5 + 1) {
		out[0] += uint64(i)
	}
	for i := uint32(math.MaxUint32 - 20); i > 100; i += 3 {
		out[1] += uint64(i)
	}
	for i := int32(math.MaxInt32 - int32(n&15)); i > 0; i++ {
		out[2] += uint64(i)
	}
	for i := math.MaxInt - n&15; i > 0; i++ {
		out[3]++
	}
	for i := uint(n & 15); i < 16; i-- {
		out[4] += in[i]
	}
	out[5] = uint64(id * n << 30 >> 29)
	out[6] = uint64(uint32(id-n) / 7)
	out[7] = uint64((id - n) * (1 << 31) / 3)
	out[8] = uint64(int32(id<<26) * int32(n) >> 3)
	out[9] = uint64(float32(uint64(id-n)) / 4)
	out[10] = uint64(-int8(in[0]) / (int8(in[1]) | 1))
	out[11] = uint64(uint16(in[0]) * uint16(in[1]) >> 3)
	out[12] = uint64(^uint8(in[0]) >> 1)
}

func edges[T any](s []T) iter.Seq2[T, T] {
	return func(yield func(T, T) bool) {
		if len(s) > 0 && !yield(s[len(s)-1], s[0]) {
			return
		}
		for i := 1; i < len(s); i++ {
			if !yield(s[i-1], s[i]) {
				return
			}
		}
	}
}

func filter[T any](s iter.Seq[T], keep func(T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		for v := range s {
			if keep(v) && !yield(v) {
				return
			}
		}
	}
}

func findEdge(in []uint64, id int) (a, b uint64, ok bool) {
outer:
	for x, y := range edges(in[:7]) {
		for v := range filter(filter(slices.Values(in[7:14]), func(v uint64) bool { return v > x }), func(v uint64) bool { return v&1 == 0 }) {
			switch {
			case v%3 == 0:
				continue outer
			case v%5 == 0:
				goto done
			case v^y < uint64(id)<<58:
				return v, y, true
			}
			a++
		}
		b++
	}
done:
	return
}

func NestedIterators(id, n int, in, out []uint64) {
	a, b, ok := findEdge(in, id)
	out[0], out[1] = a, b
	if ok {
		out[2] = 1
	}
}

func ticker(start uint64) (next func() uint64, reset func()) {
	c := start
	return func() uint64 { c++; return c }, func() { c = start }
}

func ClosureState(id, n int, in, out []uint64) {
	next, reset := ticker(in[0])
	next2, _ := ticker(in[1])
	for i := range n & 15 {
		out[i] = next() + next2()
		if in[i]&3 == 0 {
			reset()
		}
	}
	var fs [3]func() uint64
	for i := range fs {
		x := in[i]
		fs[i] = func() uint64 { x += uint64(i); return x }
	}
	for k := range 2 {
		for i, f := range fs {
			out[20+3*k+i] = f()
		}
	}
}

func CapturedCounter(id, n int, in, out []uint64) {
	for i := 0; i < n; i++ {
		skip := func() { i += int(in[i] & 1) }
		skip()
		out[i] = uint64(i)
	}
}

func kind[T any](v T) uint64 {
	switch x := any(v).(type) {
	case int8, int16:
		return 1
	case float32:
		return uint64(math.Float32bits(x))
	case interface{ get() int16 }:
		return uint64(x.get())
	case nil:
		return 7
	}
	return 9
}

func conv[A, B ~int8 | ~uint16 | ~float32 | ~int64](a A) B { return B(a) }

func TypeSwitch(id, n int, in, out []uint64) {
	out[0], out[1], out[2] = kind(int8(id)), kind(float32(id)), kind(flags{a: int16(n)})
	out[3], out[4], out[5] = kind[any](nil), kind(&flags{a: 3}), kind(id)
	out[6] = uint64(conv[int8, uint16](int8(in[0]))) + uint64(conv[uint16, float32](uint16(in[1])))
}

func FloatEdges(id, n int, in, out []uint64) {
	x, y := math.Float64frombits(in[0]), math.Float64frombits(in[1])
	b := func(f float64) uint64 {
		if f != f {
			return 1
		}
		return math.Float64bits(f)
	}
	zero := 0.0
	out[0], out[1], out[2], out[3] = b(x+0), b(x*0), b(0-x), b(x-x)
	out[4], out[5], out[6], out[7] = b(x/x), b(x*1), b(x/2), b(x/3)
	out[8], out[9] = b(min(x, zero, -zero)), b(max(-zero, y))
	out[10], out[11] = b(float64(min(float32(x), float32(y)))), b(float64(float32(x)/0x1p127))
	out[12], out[13] = b(float64(float32(in[2]))), b(float64(float32(int64(in[2]))))
	out[14] = b(float64(float32(float64(int64(in[2])))))
	if !(x < y) {
		out[15] = 1
	}
	if !(x >= y) {
		out[16] = 1
	}
	if [2]float64{x, y} == [2]float64{x, y} {
		out[17] = 1
	}
	switch x {
	case 0:
		out[18] = 1
	case x:
		out[18] = 2
	}
	out[19], out[20], out[21] = b(math.Max(x, y)), b(math.Dim(x, y)), b(math.Remainder(x, 7))
	out[22] = b(float64(float32(x) / 0x1p-140))
	out[23] = b(float64(float32(math.Sqrt(float64(float32(x))))))
	if x >= 0 && x < 0x1p64 {
		out[24] = uint64(x)
	}
	if x > -1 && x < 0x1p32 {
		out[25] = uint64(uint32(x))
	}
}

func WideArithmetic(id, n int, in, out []uint64) {
	hi, lo := bits.Mul64(in[0], in[1])
	lo, c := bits.Add64(lo, in[2], in[3]&1)
	hi, _ = bits.Sub64(hi, c, in[4]&1)
	out[0], out[1] = hi, lo
	out[2] = bits.Rem64(hi, lo, in[5]|1)
	out[3] = uint64(bits.RotateLeft8(uint8(lo), id-n)) + uint64(bits.RotateLeft32(uint32(lo), n-id))
	out[4] = uint64(bits.ReverseBytes16(uint16(lo))) + uint64(bits.Len8(uint8(lo))) + uint64(bits.TrailingZeros16(uint16(hi)))
	out[5], out[6] = bits.Div64(hi>>1, lo, in[6])
}

func Punning(id, n int, in, out []uint64) {
	v := in[0]
	h := (*[4]uint16)(unsafe.Pointer(&v))
	h[1]++
	h[id&3] ^= 5
	out[0] = v
	w := in[1]
	*(*uint8)(unsafe.Pointer(&w)) = 3
	out[1] = w
	var s struct {
		a int8
		b int32
	}
	s.a = int8(in[2])
	out[2] = uint64(*(*uint8)(unsafe.Pointer(&s.a)))
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&in[0])), 16)
	bytes[n&15]++
	out[3] = in[0] + in[1]
	out[4] = uint64(unsafe.Offsetof(s.b))
}

func AtomicTypes(id, n int, in, out []uint64) {
	c := (*atomic.Uint64)(unsafe.Pointer(&out[0]))
	c.Add(in[0])
	c.Or(in[1])
	out[1] = c.And(in[2])
	var flag atomic.Bool
	if flag.CompareAndSwap(id%2 == 0, true) {
		out[2] = 1
	}
	var k atomic.Int32
	k.Store(int32(in[3]))
	out[3] = uint64(k.Add(-1))
}

func ZeroSize(id, n int, in, out []uint64) {
	type e struct{}
	type t struct {
		a e
		b uint8
		c [0]int64
		d uint16
		z e
	}
	var ts [3]t
	ts[id%3] = t{b: uint8(in[0]), d: uint16(in[1])}
	var es [5]e
	s := es[:n&3]
	for range s {
		out[0]++
	}
	out[1] = uint64(copy(es[1:], s))
	out[2] = uint64(ts[n&1].d) + uint64(unsafe.Sizeof(ts))
	var ns []uint64
	if id%2 == 0 {
		ns = in[:0]
	}
	if ns == nil {
		out[3] = 1
	}
	if ns[:0] == nil {
		out[4] = 1
	}
	if (*[0]uint64)(ns) == nil {
		out[5] = 1
	}
	_ = es[id%7]
	out[6] = 1
}

func sumAll(base uint64, rest ...uint64) uint64 {
	for i := range rest {
		base += rest[i]
		rest[i] = 0
	}
	return base
}

func Variadic(id, n int, in, out []uint64) {
	for i := range n & 7 {
		out[i] = sumAll(1) + sumAll(in[i], in[i+1], 3) + sumAll(0, in[i:i+2]...)
	}
	out[9] = in[1] + 1
}

var weekdays = [...]string{"mon", "tuesday", "wed"}
var grid = [][]int16{{1}, {2, -3}, nil, {4, 5, 6}}
var cfg = struct {
	scale float32
	lut   *[4]uint8
}{1.5, &[4]uint8{1, 2, 3, 250}}

func NestedTables(id, n int, in, out []uint64) {
	s := weekdays[id%3]
	for i := range len(s) {
		out[i] = uint64(s[i])
	}
	var b [8]byte
	out[10] = uint64(copy(b[id%4:], s)) + uint64(b[5])
	for _, v := range grid[id%4] {
		out[11] += uint64(v)
	}
	out[12] = uint64(cfg.scale * float32(cfg.lut[n&3]))
	c := *cfg.lut
	c[id&3]++
	out[13] = uint64(c[3])
}

func AssignmentOrder(id, n int, in, out []uint64) {
	i := id % 4
	i, out[i] = i+1, 5
	out[i], out[i] = 1, 2
	p := &out[10]
	p, *p = &out[11], 7
	*p += 3
	out[20], out[n*3] = 4, 6
}

func ZeroedEachIteration(id, n int, in, out []uint64) {
	for i := range n {
		var a [70]uint64
		a[in[i]%70] += in[i]
		a[(in[i+1])%70]++
		out[i] = a[in[0]%70] + a[in[i]%70]
		s := make([]uint8, i%4, 4)
		s = s[:4]
		s[i&3]++
		out[63] += uint64(s[0])
	}
}

func ArrayFromLastIteration(id, n int, in, out []uint64) {
	a := [4]uint64(in)
	get := func() [4]uint64 { return a }
	prev := get()
	for i := range n {
		cur := get()
		a[i&3] += in[i]
		out[i] = prev[(i+id)&3] ^ cur[id&3]
		prev = cur
	}
}
