// Package corners holds the corners of Go that a compiler can get wrong. Each
// exported function is a compare.Case, which must do the same natively and on a device.
package corners

import (
	"math"
	"math/bits"
)

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

type float interface{ ~float32 | ~float64 }

// A writer fills a case's output.
type writer struct {
	out []uint64
	n   int
}

func (w *writer) word(x uint64) {
	w.out[w.n%len(w.out)] = w.out[w.n%len(w.out)]*31 + x
	w.n++
}

func put[T integer](w *writer, x T) { w.word(uint64(x)) }

func (w *writer) bool(b bool) {
	if b {
		w.word(1)
	} else {
		w.word(2)
	}
}

// float writes x, or one NaN for all, since their bits differ between machines.
func (w *writer) float(x float64) {
	if x != x {
		w.word(3)
	} else {
		w.word(math.Float64bits(x))
	}
}

func arithmetic[T integer](w *writer, a, b uint64) {
	x, y := T(a), T(b)
	put(w, x+y^x-y)
	put(w, x*y)
	put(w, -x+^y)
	put(w, x&y+x|y+x&^y)
	put(w, min(x, y, 100)-max(x, y))
	w.bool(x < y)
	w.bool(x+1 > x)
	w.bool(x >= y == (x != y))
}

func Arithmetic(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	arithmetic[int8](w, in[0], in[1])
	arithmetic[uint8](w, in[0], in[1])
	arithmetic[int16](w, in[2], in[3])
	arithmetic[uint16](w, in[2], in[3])
	arithmetic[int32](w, in[4], in[5])
	arithmetic[uint32](w, in[4], in[5])
	arithmetic[int](w, in[6], in[7])
	arithmetic[uintptr](w, in[6], in[7])
}

func division[T integer](w *writer, a, b uint64, least T) {
	x, y, minusOne := T(a), T(b), ^T(b&0)
	put(w, x/7+x%7)
	put(w, x/8+x%8)
	put(w, x/1+x%1)
	if y != 0 {
		put(w, x/y)
		put(w, x%y)
		put(w, least/y+least%y)
	}
	put(w, least/minusOne+least%minusOne)
}

func Division(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	division[int8](w, in[0], in[1], math.MinInt8)
	division[uint8](w, in[0], in[1], 1<<7)
	division[int16](w, in[2], in[3], math.MinInt16)
	division[int32](w, in[4], in[5], math.MinInt32)
	division[uint32](w, in[4], in[5], 1<<31)
	division[int](w, in[6], in[7], math.MinInt)
	division[uint64](w, in[6], in[7], 1<<63)
	put(w, int(int32(in[8]))/(int(int32(in[9]))|1)) // fits 32 bits, but the quotient may not
}

func DivisionByZero(_, _ int, in, out []uint64) {
	out[0] = 100 / (in[0] & 3)
	out[1] = uint64(100 % int8(in[1]&3<<6))
}

func shifts[T integer](w *writer, a, count uint64) {
	x := T(a)
	put(w, x<<count)
	put(w, x>>count)
	put(w, x<<uint8(count)+x>>uint32(count))
	put(w, x<<7+x>>7)
	put(w, x<<(count&63)+x>>(count%33))
}

func Shifts(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	shifts[int8](w, in[0], in[1])
	shifts[uint8](w, in[0], in[1])
	shifts[int16](w, in[2], in[3])
	shifts[int32](w, in[4], in[5])
	shifts[uint32](w, in[4], in[5])
	shifts[int](w, in[6], in[7])
	shifts[uint](w, in[6], in[7])
	put(w, int32(in[0])>>40+int32(in[0])<<32)
	put(w, uint8(1<<(in[1]&15))) // the constant takes the type of its context
	put(w, in[2]<<int8(in[3]))   // panics if negative
}

func conversions[T integer](w *writer, a uint64) {
	x := T(a)
	w.word(uint64(int8(x)) + uint64(uint8(x))*3 + uint64(int16(x))*5 + uint64(uint16(x))*7)
	w.word(uint64(int32(x)) + uint64(uint32(x))*3 + uint64(int64(x))*5)
	w.float(float64(x))
	w.float(float64(float32(x)))
}

func Conversions(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	conversions[int8](w, in[0])
	conversions[uint8](w, in[1])
	conversions[int16](w, in[2])
	conversions[int32](w, in[3])
	conversions[uint32](w, in[4])
	conversions[int64](w, in[5])
	conversions[uint64](w, in[6])
	if x := math.Float64frombits(in[7]); math.Abs(x) < 100 {
		w.word(uint64(int8(x)) + uint64(int32(float32(x))) + uint64(int64(x*1e15)))
		w.word(uint64(uint8(math.Abs(x))) + uint64(uint32(math.Abs(x)*4e7)) + uint64(math.Abs(x)*1.8e17))
	}
}

func floats[T float](w *writer, x, y T) {
	for _, r := range [...]T{x + y, x - y, x * y, x / y, -x, 0 - x, x + 0, x * 0, x / 4, x / 3, min(x, y), max(x, y), max(x, 0), T(x*y) + x} {
		w.float(float64(r))
	}
	for _, b := range [...]bool{x == y, x != y, x < y, !(x < y), x >= y, x == x, x > 0} {
		w.bool(b)
	}
}

func Floats(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	x, y := math.Float64frombits(in[0]), math.Float64frombits(in[1])
	floats(w, x, y)
	floats(w, float32(x), float32(y))
	floats(w, math.Float32frombits(uint32(in[2])), math.Float32frombits(uint32(in[3])))
}

func rounded(x float64) float64 { return float64(x) }

// NoFusing has products that Go does not allow to be fused with a sum.
func NoFusing(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	x, y := 1+float64(in[0]>>12)/(1<<52), 1+float64(in[1]>>12)/(1<<52)
	product := x * y
	w.float(float64(x*y) - x)
	w.float(float64(product) - y)
	w.float(rounded(x*y) - 1)
	x -= float64(x * y)
	w.float(x)
}

func FusingApprox(_, _ int, in, out []uint64) {
	x, y, z := float64(in[0]%1000)/7+1, float64(in[1]%1000)/3+1, 1e7+float64(in[2]%1000)
	sum := z
	sum += x * y
	sum -= y * 3
	for i, r := range [...]float64{x*y + z, z + x*y, x*y - z, z - x*y, z*x - y*x, sum} {
		out[i] = math.Float64bits(r)
	}
}

func Bits(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	x, y, k := in[0], in[1], int(in[2])
	for _, n := range [...]int{
		bits.Len(uint(x)), bits.Len8(uint8(x)), bits.Len16(uint16(x)), bits.Len32(uint32(x)), bits.Len64(x),
		bits.LeadingZeros8(uint8(x)), bits.LeadingZeros16(uint16(x)), bits.LeadingZeros32(uint32(x)), bits.LeadingZeros64(x),
		bits.TrailingZeros8(uint8(x)), bits.TrailingZeros16(uint16(x)), bits.TrailingZeros32(uint32(x)), bits.TrailingZeros(uint(x)),
		bits.OnesCount8(uint8(x)), bits.OnesCount32(uint32(x)), bits.OnesCount64(x), bits.Len32(77), bits.TrailingZeros16(0),
	} {
		put(w, n)
	}
	put(w, bits.Reverse8(uint8(x)))
	put(w, bits.Reverse16(uint16(x)))
	put(w, bits.Reverse32(uint32(x)))
	put(w, bits.Reverse64(x)+bits.ReverseBytes64(y))
	put(w, bits.RotateLeft8(uint8(x), k))
	put(w, bits.RotateLeft32(uint32(x), k)+bits.RotateLeft32(uint32(y), 13))
	put(w, bits.RotateLeft64(x, k))
	hi, lo := bits.Mul64(x, y)
	sum, carry := bits.Add64(hi, lo, y&1)
	difference, borrow := bits.Sub64(x, y, carry)
	w.word(hi + lo*3 + sum*5 + difference*7 + borrow)
	quotient, remainder := bits.Div64(hi>>1, lo, y) // panics if y is 0 or too small
	w.word(quotient + remainder)
	w.word(bits.Rem64(x, in[3], y))
}

func ExactMath(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	x, y := math.Float64frombits(in[0]), math.Float64frombits(in[1])
	fraction, exponent := math.Frexp(x)
	whole, part := math.Modf(x)
	for _, r := range [...]float64{
		math.Sqrt(x), math.Abs(x), math.Floor(x), math.Ceil(x), math.Trunc(x), math.Round(x), math.RoundToEven(x),
		math.Max(x, y), math.Min(x, y), math.Dim(x, y), math.FMA(x, y, 3), math.Copysign(2, float64(int(in[2]))),
		fraction, float64(exponent), whole, part, math.Ldexp(x, int(int8(in[2]))), math.Nextafter(x, y), math.Logb(x),
		math.Mod(float64(int16(in[0])), 7.5), math.Pow10(int(int16(in[3]))),
		float64(float32(math.Sqrt(float64(float32(x))))), float64(float32(math.Floor(float64(float32(y))))),
	} {
		w.float(r)
	}
	w.bool(math.IsInf(x, 0))
	w.bool(math.IsNaN(y))
}

// Some ports of Go compute the functions below in assembly, or with fused products.

func approximate(out []uint64, results ...float64) {
	for i, r := range results {
		if r == r {
			out[i] = math.Float64bits(r)
		}
	}
}

func moderate(bits uint64) float64 { return float64(int16(bits*0x9e3779b97f4a7c15>>48)) / 1000 }

func ExponentialsApprox(_, _ int, in, out []uint64) {
	x, y := moderate(in[0]), moderate(in[1])
	approximate(out, math.Exp(x), math.Exp2(x), math.Expm1(x), math.Log(y), math.Log2(y), math.Log1p(y), math.Pow(x, y),
		math.Pow(math.Inf(int(in[2])), math.Round(y)), math.Hypot(x, y), math.Cbrt(x), math.Tanh(x))
}

func TrigonometryApprox(_, _ int, in, out []uint64) {
	x, y := moderate(in[0]), moderate(in[1])
	approximate(out, math.Sin(x), math.Cos(x*1e12), math.Tan(y), math.Atan2(x, y), math.Asin(x/40))
}

func SpecialFunctionsApprox(_, _ int, in, out []uint64) {
	x := moderate(in[0])
	approximate(out, math.Erf(x/10), math.Gamma(math.Abs(x)), math.Erfinv(x/40))
}

const (
	huge  = 1 << 100
	third = 1.0 / 3
)

type weekday uint8

const (
	monday weekday = iota + 254
	tuesday
)

func Constants(_, _ int, in, out []uint64) {
	w := &writer{out: out}
	put(w, in[0]+huge>>37)
	put(w, uint32(in[0])+math.MaxUint32)
	put(w, uint32(in[0])/(1<<31+1))
	put(w, weekday(in[1])+tuesday-monday+'a')
	w.float(float64(float32(int8(in[2])) * third))
	w.float(float64(int8(in[2])) * math.SmallestNonzeroFloat64)
	w.bool(in[3] > 1<<63)
	w.bool(uint32(in[3]) > 1<<31)
}

// Ranges has values that only just fit, or do not fit, 32 bits.
func Ranges(id, n int, in, out []uint64) {
	w := &writer{out: out}
	u, s := int(uint32(in[0])), int(int32(in[1]))
	for _, x := range [...]int{u + 1, u - 1, s - 1, -s, u * u, s * s, u * s, u + s, u << 1, s >> 33, u >> 1, u / 3, s % 5, u ^ s, u & s, id * n << 20} {
		put(w, x)
	}
	w.bool(u < s)
	w.bool(u == s)
	w.bool(uint(s) < uint(u))
	put(w, min(u, s)+max(u, 1<<31))
	w.float(float64(float32(u)) + float64(s))
	if x := int(in[2]); x+1 < 10 && x > 5 { // x+1 may have wrapped
		put(w, x)
	}
	if x := int32(in[3]); x > 0 {
		put(w, int(x+1))
		put(w, int(uint32(x-2)))
	}
}
