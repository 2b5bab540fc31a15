package corners

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
)

func Switches(_, _ int, in, out []uint64) {
	switch x := in[0] % 6; x {
	case 0, 1:
		out[0] = 1
		fallthrough
	default:
		out[1] = 2
		if x == 1 {
			break
		}
		fallthrough
	case 4:
		out[2] = 3
	case in[1] & 7:
		out[3] = 4
	}
	switch {
	case in[2] < 5:
	case int(in[2]) < 0:
		out[4] = 5
	}
}

func note(out []uint64, result bool) bool {
	out[0] = out[0]*2 + 1
	return result
}

func ShortCircuits(_, _ int, in, out []uint64) {
	a, b, i := in[0]&1 == 0, in[1]&1 == 0, int(in[2])
	if note(out, a) && note(out[1:], b) || note(out[2:], !a) {
		out[3] = 1
	}
	if i >= 0 && i < len(in) && in[i] > 3 {
		out[4] = 1
	}
	if both := a && b; both != (a || b) {
		out[5] = 1
	}
}

func Labels(_, n int, in, out []uint64) {
rows:
	for i := range 6 {
		for j := 0; j < n; j++ {
			switch in[(i*7+j)%48] % 9 {
			case 0:
				continue rows
			case 1:
				break rows
			case 2:
				break
			default:
				out[i] += uint64(j)
			}
		}
		out[10+i] = 1
	}
}

// Gotos has a loop with two ways in.
func Gotos(_, n int, in, out []uint64) {
	i, x := 0, in[1]
	if in[0]&1 == 0 {
		goto second
	}
first:
	x = x*3 + 1
	i++
second:
	x ^= in[i&31]
	if i++; i < n {
		goto first
	}
	out[0], out[1] = x, uint64(i)
}

func LoopEdges(id, n int, in, out []uint64) {
	for i := math.MaxInt - int(in[0]&7); i > 0; i++ { // ends by wrapping
		out[0]++
	}
	for i := uint8(250 - in[1]&7); i >= 4; i += 3 {
		out[1] += uint64(i)
	}
	limit := int(in[2])
	for i := limit - n; i < limit && n > 0; i++ {
		out[2] += uint64(i)
	}
	for i := range int8(n - 10) {
		out[3] += uint64(i) + 1
	}
	count := n
	for i := range count { // is evaluated once
		count--
		i += 2
		out[4] += uint64(i)
	}
	for i := id % 32; i < 100; i += 32 {
		out[5] += uint64(i)
	}
	for i := 0; in[i%48] != 3 && i < 96; i++ {
		out[6]++
	}
	for i := range 200 {
		out[7] = out[7]*3 + uint64(i)
	}
	for i := 0; in[i] != 12345 && i < 48; i++ { // reads one too many
		out[8]++
	}
}

// HoistedChecks has indices that are in range at both ends of a loop, but not between.
func HoistedChecks(id, n int, in, out []uint64) {
	stride := math.MinInt * (id & 1)
	for i := range n {
		out[0] += in[i*stride]
	}
	for i := range n {
		out[1] += in[i*(n-1-i)]
	}
}

// LastIterations has loops that fail only in their first or their last iteration.
func LastIterations(id, n int, in, out []uint64) {
	switch id % 3 {
	case 0:
		for i := range n {
			out[0] += in[i+9]
		}
	case 1:
		for i := id; ; {
			out[1] += in[i]
			if i++; i >= len(in) {
				break
			}
		}
	case 2:
		var array [80]uint64
		s := array[:72+in[0]&1]
		for i := 0; s[i] != 12345 && i < 72; i++ {
			out[2]++
		}
	}
}

func divide(a, b uint64) (quotient, remainder uint64, ok bool) {
	if b == 0 {
		return
	}
	quotient, remainder = a/b, a%b
	return remainder, quotient, true
}

func sum(first uint64, rest ...uint64) uint64 {
	for _, v := range rest {
		first += v
	}
	return first + uint64(len(rest))
}

func pair(x uint64) (uint64, uint64) { return x, x + 1 }

func Results(_, _ int, in, out []uint64) {
	if a, b, ok := divide(in[0], in[1]&3); ok {
		out[0], out[1] = a, b
	}
	out[2] = sum(1) + sum(in[2], in[3], in[4]) + sum(2, in[:in[5]&7]...) + sum(pair(in[6]))
}

func counter(step uint64) func() uint64 {
	var total uint64
	return func() uint64 {
		total += step
		return total
	}
}

func compose[T any](f, g func(T) T) func(T) T { return func(x T) T { return g(f(x)) } }

func negate(x uint64) uint64 { return -x }

func Closures(_, n int, in, out []uint64) {
	a, b := counter(in[0]), counter(2)
	a()
	for range n {
		b()
	}
	out[0] = a()
	out[1] = b()
	twice := func(f func()) { f(); f() }
	twice(func() { twice(func() { out[2]++ }) })
	out[3] = compose(compose(negate, func(x uint64) uint64 { return x + in[1] }), negate)(in[2])
	operations := struct{ first, second func(uint64) uint64 }{negate, func(x uint64) uint64 { return x << 1 }}
	out[4] = operations.second(operations.first(in[3]))
	for _, f := range []func() uint64{a, b} {
		out[5] += f()
	}
	f := negate
	change := func() { f = operations.second }
	change()
	out[6] = f(in[4])
}

func NilFunction(_, _ int, in, out []uint64) {
	var f func()
	if out[0] = 1; f != nil || in[0]&3 == 0 {
		f()
	}
}

// LoopVariables requires each iteration to have its own variable.
func LoopVariables(_, n int, in, out []uint64) {
	for i, j := 0, n; i < j; i++ {
		skip := func() { i += int(in[i] & 1); j-- }
		skip()
		out[i]++
	}
	var kept [3]*int
	for i := range 3 {
		kept[i] = &i
	}
	out[60] = uint64(*kept[in[0]%3])
}

func upTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range n {
			if !yield(i) {
				return
			}
		}
	}
}

func pairs(n int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for i := range upTo(n) {
			for j := range upTo(i) {
				if !yield(i, j) {
					return
				}
			}
		}
	}
}

func find(in []uint64, n int) (int, bool) {
	for i, j := range pairs(n) {
		if in[i] == in[j] {
			return i*100 + j, true
		}
	}
	return -1, false
}

func Iterators(_, n int, in, out []uint64) {
	at, _ := find(in, n)
	out[0] = uint64(at)
search:
	for k := 0; k < n/8; k++ {
		for i := range upTo(4) {
			for j := range upTo(n) {
				switch in[j] % 13 {
				case 0:
					continue search
				case 1:
					goto done
				}
				out[1] += uint64(i*j + k)
			}
		}
	}
	out[2] = 1
done:
	for i, v := range slices.Backward(in[:5]) {
		out[3+i] = v
	}
}

func StandardGenerics(_, _ int, in, out []uint64) {
	copy(out, in[:10])
	slices.Reverse(out[:10])
	out[10] = slices.Max(in) + uint64(slices.Index(in, 3))
	out[11] = uint64(sort.Search(100, func(i int) bool { return uint64(i*i) >= in[0] }))
}

func RandomNumbers(id, _ int, in, out []uint64) {
	random := rand.New(rand.NewPCG(in[0], uint64(id)))
	out[0] = random.Uint64()
	out[1] = uint64(random.IntN(int(in[1] & 0xff)))
	out[2] = math.Float64bits(random.Float64())
}

type shape interface{ area() uint64 }

type square struct{ side uint64 }

func (s square) area() uint64 { return s.side * s.side }

type strip uint64

func (s *strip) area() uint64 { *s++; return uint64(*s) }

func areaOf[S shape](s S) uint64 { return s.area() }

func describe[T any](v T) uint64 {
	switch x := any(v).(type) {
	case uint64:
		return x
	case shape:
		return x.area()
	case nil:
		return 7
	}
	return 9
}

// KnownInterfaces has interfaces whose dynamic types the compiler can see.
func KnownInterfaces(_, _ int, in, out []uint64) {
	s := strip(in[0])
	var known shape = square{in[1]}
	out[0] = areaOf(square{in[2]}) + areaOf(&s) + known.area()
	out[1] = describe(in[3]) + describe(&s) + describe(1.5) + describe[any](nil)
	out[2] = uint64(s)
}

var errOdd = errors.New("it is {odd}")

func Panics(id, _ int, in, out []uint64) {
	out[0] = 1
	switch x := int(in[0]); id % 10 {
	case 0:
		panic("a constant with {x} in it")
	case 1:
		panic(x)
	case 2:
		panic(uint64(x))
	case 3:
		panic(errOdd)
	case 4:
		panic(errors.New("made here"))
	case 5:
		panic(fmt.Sprintf("%d is not below %v", int8(x), in[1]))
	case 6:
		panic(x > 0)
	case 7:
		panic(float64(x) / 4)
	case 8:
		if x < 0 || x > 9 {
			panic(fmt.Errorf("bad digit %d", x))
		}
	}
	out[1] = 1
}
