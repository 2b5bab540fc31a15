package matrix_test

import (
	"encoding/binary"
	"hash/fnv"
	"math"
	"math/rand/v2"
)

// input returns the input of a form's first trials, which depends only on the form and the seed.
func (f form) input(seed uint64, trials int) (data []byte) {
	name := fnv.New64()
	name.Write([]byte(f.String()))
	random := rand.New(rand.NewPCG(seed, name.Sum64()))
	for trial := range trials {
		if !f.isProduct() {
			for range f.inputSize() / 8 {
				data = binary.LittleEndian.AppendUint64(data, random.Uint64())
			}
			continue
		}
		for i, value := range f.generators(random, trial) {
			r, width := f.sources[i], widths[f.sources[i].element]
			for range 32 * r.count * r.size() / 8 {
				var word uint64
				for at := 0; at < 64; at += width {
					word |= value() & (1<<width - 1) << at
				}
				data = binary.LittleEndian.AppendUint64(data, word)
			}
		}
	}
	return data
}

// exponentBits has the floating-point types.
var exponentBits = map[string]int{"e4m3": 4, "e5m2": 5, "f16": 5, "bf16": 8, "tf32": 8, "f32": 8, "f64": 11}

func bias(element string) int { return 1<<(exponentBits[element]-1) - 1 }

// distributions is how many kinds of floating-point trial there are.
const distributions = 8

// generators returns what makes the elements of A, B and C in one trial.
// Random bits seldom cancel, tie or come near a limit, so most trials aim at one of those.
func (f form) generators(random *rand.Rand, trial int) [3]func() uint64 {
	a, b, c := f.sources[0].element, f.sources[1].element, f.sources[2].element
	if exponentBits[a] == 0 {
		nearLimit := func() uint64 { return uint64(math.MaxInt32 + (random.Int64N(1<<18)-1<<17)>>random.IntN(12)) }
		return [3]func() uint64{random.Uint64, random.Uint64, [...]func() uint64{nearLimit, random.Uint64}[trial%2]}
	}
	d := floats{random: random, spread: 1 + random.IntN(4)}
	var scale int // of the result
	limit := bias(f.result.element)
	switch trial % distributions {
	case 1:
		d.spread = 14
	case 2: // sums that cancel or tie
		d.short, d.spread = true, random.IntN(14)
	case 3: // underflow
		scale, d.zeros = -limit-random.IntN(30), random.IntN(60)
	case 4: // overflow
		scale, d.zeros = limit-random.IntN(8), random.IntN(60)
	case 5:
		d.edges, d.zeros = 1+random.IntN(10), random.IntN(100)
	case 6: // zeros of both signs, and little else
		scale, d.short, d.zeros = -random.IntN(2*limit), true, 80+random.IntN(21)
	case 7:
		d.spread, d.zeros = limit, random.IntN(80)
	}
	scaleA := scale/2 + random.IntN(bias(a)+1) - bias(a)/2
	return [3]func() uint64{d.around(a, scaleA), d.around(b, scale-scaleA), d.around(c, scale+random.IntN(9)-4)}
}

// floats is a distribution of floating-point numbers.
type floats struct {
	random       *rand.Rand
	spread       int  // how far exponents vary, either way
	zeros, edges int  // percentages
	short        bool // only the first and the last bit of a fraction may be set
}

func (d floats) around(element string, scale int) func() uint64 {
	width := widths[element]
	fraction, top := width-1-exponentBits[element], 1<<exponentBits[element]-1
	one, infinity := uint64(1)<<fraction, uint64(top)<<fraction
	edges := []uint64{1, one - 1, one, infinity - 1, infinity, infinity, infinity + 1, infinity + one/2, infinity + one - 1}
	center := min(max(scale+bias(element), 0), top-1)
	return func() uint64 {
		bits := d.random.Uint64()
		sign := bits >> 63 << (width - 1)
		switch n := d.random.IntN(100); {
		case n < d.edges:
			return sign | edges[d.random.IntN(len(edges))]
		case n < d.edges+d.zeros:
			return sign
		case d.short:
			bits &= one/2 | bits>>62&1
		}
		exponent := min(max(center+d.random.IntN(2*d.spread+1)-d.spread, 0), top-1)
		if exponent == 0 {
			bits = bits & (one - 1) >> d.random.IntN(fraction)
		}
		return sign | uint64(exponent)<<fraction | bits&(one-1)
	}
}
