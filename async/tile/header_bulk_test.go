package tile

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/nvrtctest"
	"github.com/purecuda/purecuda/internal/plain"
)

// boxesOfRank returns a box that is inside a tensor, one that sticks out at the
// far end of every dimension, and one that sticks out at the near end.
func boxesOfRank(rank int) (inside, far, near place) {
	at := func(origin ...int) place {
		return place{0, []int{3, 4, 3, 7, 48}[maxRank-rank:], origin[maxRank-rank:], []int{2, 3, 2, 4, 32}[maxRank-rank:]}
	}
	return at(1, 1, 0, 2, 16), at(2, 3, 2, 5, 32), at(-1, -2, -1, -1, -16)
}

// corner returns the box's origin as a kernel takes it.
func (p place) corner() (c [maxRank]int32) {
	for i, at := range p.Origin {
		c[len(p.Origin)-1-i] = int32(at)
	}
	return c
}

// mapped uploads randomValues, and maps the whole tensor for boxes of p's shape.
func mapped[T any](t *testing.T, s *suite, r *rand.Rand, p place, nan bool, options ...TensorMapOption) ([]T, alloc.Buffer[T], TensorMap) {
	t.Helper()
	values := randomValues[T](r, p.bufferLen())
	buf := gputest.Upload(t, s.Stream, values)
	tensor := tensorAt(buf, dense(p.Whole...))
	if nan {
		tensor = tensor.PadNaN()
	}
	m, err := NewTensorMap(tensor, p.Shape, options...)
	require.NoError(t, err)
	return values, buf, m
}

func boxOf[T any](values []T, p place) (box []T, outside []bool) {
	for _, at := range p.indices() {
		var v T
		if at >= 0 {
			v = values[at]
		}
		box, outside = append(box, v), append(outside, at < 0)
	}
	return box, outside
}

func loadBox[T any](t *testing.T, s *suite, v variant, m TensorMap, p place, n int, more ...any) []T {
	t.Helper()
	out := gputest.Make[T](t, s.Stream, n)
	s.launch(t, v, 1, 64, out.Size(), append([]any{m, p.corner(), out, int32(out.Size())}, more...)...)
	return gputest.Download(t, s.Stream, out)
}

func checkBulkLoad[T any](t *testing.T, s *suite, v variant, nan bool) {
	inside, far, near := boxesOfRank(v.rank)
	for i, p := range []place{inside, far, near} {
		values, _, m := mapped[T](t, s, newRand(i), p, nan, Prefetch(64<<i))
		want, outside := boxOf(values, p)
		if !nan {
			outside = nil
		}
		requireBits(t, want, loadBox[T](t, s, v, m, p, len(want)), outside, []any{v.name, reflect.TypeFor[T](), p})
	}
}

func TestHeaderBulkLoad(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "", bulkLoadVariants()...)
	for _, v := range s.variants {
		checkBulkLoad[int8](t, s, v, false)
		checkBulkLoad[uint16](t, s, v, false)
		checkBulkLoad[float32](t, s, v, false)
		checkBulkLoad[int64](t, s, v, false)
		checkBulkLoad[alloc.Float16](t, s, v, true)
		checkBulkLoad[alloc.BFloat16](t, s, v, true)
		checkBulkLoad[float32](t, s, v, true)
		checkBulkLoad[float64](t, s, v, true)
	}
}

var loadOfRank2 = bulkLoadVariants()[len(policies)]

func TestMapSwizzle(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "", loadOfRank2)
	for _, span := range []int{32, 64, 128} {
		p := place{0, []int{40, 256}, []int{3, 16}, []int{32, span}}
		values, _, m := mapped[byte](t, s, newRand(span), p, false, Swizzle(span))
		box, _ := boxOf(values, p)
		want := make([]byte, len(box))
		for i, b := range box {
			want[i^(i/128%(span/16)*16)] = b
		}
		assert.Equal(t, want, loadBox[byte](t, s, loadOfRank2, m, p, len(want)), fmt.Sprint("span ", span))
	}
}

func TestMapEvery(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "", loadOfRank2)
	p := place{0, []int{40, 16}, []int{2, 4}, []int{10, 8}}
	values, _, m := mapped[int32](t, s, newRand(1), p, false, Every(3, 1))
	box, _ := boxOf(values, p)
	want := slices.Concat(box[0:8], box[3*8:4*8], box[6*8:7*8], box[9*8:])
	assert.Equal(t, want, loadBox[int32](t, s, loadOfRank2, m, p, len(want)))
}

func TestMapKeepsItsBuffer(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "", loadOfRank2)
	p, _, _ := boxesOfRank(2)
	_, buf, m := mapped[int32](t, s, newRand(1), p, false)
	k, err := s.module.Kernel(s.symbols[loadOfRank2.name])
	require.NoError(t, err)
	require.NoError(t, buf.Close())
	out := gputest.Make[int32](t, s.Stream, product(p.Shape))
	assert.ErrorIs(t, s.Launch(k, driver.Cover(1, 1), m, p.corner(), out, int32(0)), driver.ErrClosed)
	assert.ErrorIs(t, s.Launch(k, driver.Cover(1, 1), TensorMap{}, p.corner(), out, int32(0)), driver.ErrInvalid)
}

func TestHeaderMapFences(t *testing.T) {
	t.Parallel()
	if nvrtctest.Need(t) < mapFencesSince {
		t.Skip("the tensor map fences need NVRTC 12.3")
	}
	s := newSuite(t, "", editedMapVariant)
	_, p, _ := boxesOfRank(2)
	place := gputest.Make[byte](t, s.Stream, 128)
	for seed := range 3 { // the map in that place changes each time
		values, _, m := mapped[int32](t, s, newRand(seed), p, false)
		want, _ := boxOf(values, p)
		assert.Equal(t, want, loadBox[int32](t, s, editedMapVariant, m, p, len(want), place))
	}
}

func TestHeaderMulticast(t *testing.T) {
	t.Parallel()
	s, r := newSuite(t, "", multicastVariants()...), newRand(1)
	for _, v := range s.variants {
		_, p, _ := boxesOfRank(v.rank)
		values, _, m := mapped[int32](t, s, r, p, false)
		box, _ := boxOf(values, p)
		sent := plain.Bytes(box)
		out := gputest.Make[byte](t, s.Stream, 4*len(sent))
		s.launch(t, v, 4, 64, len(sent), m, p.corner(), out, int32(len(sent)))
		assert.Equal(t, slices.Concat(sent, bytes.Repeat([]byte{0xa5}, len(sent)), sent, sent), gputest.Download(t, s.Stream, out), v.name)
	}
}

// checkBulkOut sends a box out of shared memory, to be combined with the tensor.
func checkBulkOut[T any](t *testing.T, s *suite, v variant, draw func(*rand.Rand, int) []T, combine func(old, sent T) T) {
	inside, far, _ := boxesOfRank(v.rank)
	for i, p := range []place{inside, far} {
		r := newRand(i)
		want, box := draw(r, p.bufferLen()), draw(r, product(p.Shape))
		buf, in := gputest.Upload(t, s.Stream, want), gputest.Upload(t, s.Stream, box)
		m, err := NewTensorMap(tensorAt(buf, dense(p.Whole...)), p.Shape)
		require.NoError(t, err)
		for i, at := range p.indices() {
			if at >= 0 {
				want[at] = combine(want[at], box[i])
			}
		}
		s.launch(t, v, 1, 64, in.Size(), m, p.corner(), in, int32(in.Size()))
		requireBits(t, want, gputest.Download(t, s.Stream, buf), nil, []any{v.name, reflect.TypeFor[T](), p})
	}
}

func TestHeaderBulkStore(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "", bulkStoreVariants()...)
	for _, v := range s.variants {
		checkBulkOut(t, s, v, randomValues, func(_, sent uint8) uint8 { return sent })
		checkBulkOut(t, s, v, randomValues, func(_, sent float32) float32 { return sent })
	}
}

// Loads stop at the last element of a row, and stores at the next 16 bytes.
func TestMapWithRaggedRows(t *testing.T) {
	t.Parallel()
	store := bulkStoreVariants()[len(policies)]
	s := newSuite(t, "", loadOfRank2, store)
	buf := gputest.Upload(t, s.Stream, []int32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12})
	p := dense(1, 12)
	m, err := NewTensorMap(Of(buf, 1, 12).Box(p.Origin, []int{1, 5}), p.Shape)
	require.NoError(t, err)
	assert.Equal(t, []int32{1, 2, 3, 4, 5, 0, 0, 0, 0, 0, 0, 0}, loadBox[int32](t, s, loadOfRank2, m, p, 12))

	zeros := gputest.Make[int32](t, s.Stream, 12)
	s.launch(t, store, 1, 64, zeros.Size(), m, p.corner(), zeros, int32(zeros.Size()))
	assert.Equal(t, []int32{0, 0, 0, 0, 0, 0, 0, 0, 9, 10, 11, 12}, gputest.Download(t, s.Stream, buf))
}

// ordinary draws numbers that are neither NaN nor subnormal.
func ordinary[T any](from func(float32) T) func(*rand.Rand, int) []T {
	return func(r *rand.Rand, n int) []T {
		values := make([]T, n)
		for i := range values {
			values[i] = from(r.Float32()*200 - 100)
		}
		return values
	}
}

func checkBulkOp[T any](t *testing.T, s *suite, v variant, op Op, draw func(*rand.Rand, int) []T, combine func(Op, T, T) T) {
	checkBulkOut(t, s, v, draw, func(old, sent T) T { return combine(op, old, sent) })
}

func checkBulkBits[T int32 | uint32 | uint64](t *testing.T, s *suite, v variant) {
	checkBulkOut(t, s, v, randomValues, func(a, b T) T { return map[string]T{"and": a & b, "or": a | b, "xor": a ^ b}[v.kind] })
}

// The types are those that the header's comment lists.
func TestHeaderBulkReduce(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "", bulkReduceVariants()...)
	small := ordinary(func(f float32) uint32 { return uint32(f+100) / 40 })
	for _, v := range s.variants {
		switch v.kind {
		case "add", "min", "max":
			op := map[string]Op{"add": Add, "min": Min, "max": Max}[v.kind]
			checkBulkOp(t, s, v, op, randomValues, inGo[int32])
			checkBulkOp(t, s, v, op, randomValues, inGo[uint32])
			checkBulkOp(t, s, v, op, randomValues, inGo[uint64])
			checkBulkOp(t, s, v, op, ordinary(alloc.ToFloat16), inFloat16)
			checkBulkOp(t, s, v, op, ordinary(alloc.ToBFloat16), inBFloat16)
			if op == Add {
				checkBulkOp(t, s, v, op, ordinary(func(f float32) float32 { return f }), inGo[float32])
			} else {
				checkBulkOp(t, s, v, op, randomValues, inGo[int64])
			}
		case "inc":
			checkBulkOut(t, s, v, small, func(old, limit uint32) uint32 {
				if old >= limit {
					return 0
				}
				return old + 1
			})
		case "dec":
			checkBulkOut(t, s, v, small, func(old, limit uint32) uint32 {
				if old == 0 || old > limit {
					return limit
				}
				return old - 1
			})
		default:
			checkBulkBits[int32](t, s, v)
			checkBulkBits[uint32](t, s, v)
			checkBulkBits[uint64](t, s, v)
		}
	}
}
