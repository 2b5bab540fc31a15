package tile

import (
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/plain"
)

func needCapability(t testing.TB, dev *driver.Device, arch int) {
	t.Helper()
	info, err := dev.Info()
	require.NoError(t, err)
	if !info.Capability.AtLeast(arch/10, arch%10) {
		t.Skipf("this needs sm_%d, and the GPU has compute capability %v", arch, info.Capability)
	}
}

// sanitized reports whether scripts/sanitize is running the tests, which it
// slows a hundredfold.
func sanitized() bool { return os.Getenv("PURECUDA_SANITIZER") != "" }

func newRand(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 1)) }

// randomValues returns values of random bits.
func randomValues[T any](r *rand.Rand, n int) []T {
	values := make([]T, n)
	var bits uint64
	for i, bytes := 0, plain.Bytes(values); i < len(bytes); i, bits = i+1, bits>>8 {
		if i%8 == 0 {
			bits = r.Uint64()
		}
		bytes[i] = byte(bits)
	}
	return values
}

func isNaN[T any](v T) bool {
	switch v := any(v).(type) {
	case alloc.Float16:
		return isNaN(v.Float32())
	case alloc.BFloat16:
		return isNaN(v.Float32())
	}
	value := reflect.ValueOf(v)
	return value.CanFloat() && math.IsNaN(value.Float())
}

// requireBits compares bit for bit, except that any NaN will do where anyNaN is true.
func requireBits[T any](t testing.TB, want, got []T, anyNaN []bool, about any) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		w, g := plain.Bytes(want[i:i+1]), plain.Bytes(got[i:i+1])
		if anyNaN != nil && anyNaN[i] {
			if !isNaN(got[i]) {
				require.Failf(t, "wrong element", "element %d is %v (%x), and should be NaN, in %+v", i, got[i], g, about)
			}
		} else if string(w) != string(g) {
			require.Failf(t, "wrong element", "element %d is %v (%x), and should be %v (%x), in %+v", i, got[i], g, want[i], w, about)
		}
	}
}

func product(sides []int) int {
	n := 1
	for _, side := range sides {
		n *= side
	}
	return n
}

// place is a box of a tensor that starts some elements into a buffer. It is the
// reference for what a Tensor means.
type place struct {
	Skip                 int
	Whole, Origin, Shape []int
}

func dense(shape ...int) place { return place{0, shape, make([]int, len(shape)), shape} }

// guard is how many elements follow each tensor in its buffer.
const guard = 40

func (p place) bufferLen() int { return p.Skip + product(p.Whole) + guard }

func tensorAt[T any](buf alloc.Buffer[T], p place) Tensor[T] {
	return Of(buf.Slice(p.Skip, p.Skip+product(p.Whole)), p.Whole...).Box(p.Origin, p.Shape)
}

// indices returns where each element of the box is in the buffer, or -1.
func (p place) indices() []int {
	all := make([]int, product(p.Shape))
	for i := range all {
		at, rest, stride := p.Skip, i, 1
		for d := len(p.Shape) - 1; d >= 0; d-- {
			c := p.Origin[d] + rest%p.Shape[d]
			if c < 0 || c >= p.Whole[d] {
				at = -1
				break
			}
			at, rest, stride = at+c*stride, rest/p.Shape[d], stride*p.Whole[d]
		}
		all[i] = at
	}
	return all
}
