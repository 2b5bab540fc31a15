package kernel

import "github.com/purecuda/purecuda/internal/intrinsic"

// A Hint tells the GPU's caches how memory in a buffer will be used. It changes
// only speed, and does nothing in shared memory or on the CPU.
type Hint int

const (
	// Streaming is for data that is used once, and should leave the caches first.
	Streaming Hint = iota + 1

	// SkipL1 caches the data only in L2, which all the blocks share.
	SkipL1

	// ReadOnly is for loads. It promises that nothing writes the data while the
	// kernel runs; if something does, the load may return either value.
	ReadOnly
)

// Load returns *p, with a hint. Pass a constant.
func Load[T any](p *T, hint Hint) T { return load(p, 0, hint) }

// Store sets *p to v, with a hint. Pass a constant.
func Store[T any](p *T, v T, hint Hint) { store(p, v, 0, hint) }

// Load4 returns s[i:i+4] with one 128-bit load, and at most one hint.
//
// i must be a multiple of 4, and on a GPU s must start on a multiple of 16 bytes,
// as whole buffers and shared variables do. Otherwise it panics.
func Load4[T ~int32 | ~uint32 | ~float32](s []T, i int, hint ...Hint) [4]T {
	return load(vector((*[4]T)(s[i:]), i&3), vectorBytes, only(hint))
}

// Store4 is the inverse of [Load4].
func Store4[T ~int32 | ~uint32 | ~float32](s []T, i int, v [4]T, hint ...Hint) {
	store(vector((*[4]T)(s[i:]), i&3), v, vectorBytes, only(hint))
}

// Load2 is [Load4] for two numbers of 64 bits.
func Load2[T ~int64 | ~uint64 | ~float64](s []T, i int, hint ...Hint) [2]T {
	return load(vector((*[2]T)(s[i:]), i&1), vectorBytes, only(hint))
}

// Store2 is the inverse of [Load2].
func Store2[T ~int64 | ~uint64 | ~float64](s []T, i int, v [2]T, hint ...Hint) {
	store(vector((*[2]T)(s[i:]), i&1), v, vectorBytes, only(hint))
}

// Load8 is [Load4] for eight numbers of 16 bits, such as [Float16].
func Load8[T ~int16 | ~uint16](s []T, i int, hint ...Hint) [8]T {
	return load(vector((*[8]T)(s[i:]), i&7), vectorBytes, only(hint))
}

// Store8 is the inverse of [Load8].
func Store8[T ~int16 | ~uint16](s []T, i int, v [8]T, hint ...Hint) {
	store(vector((*[8]T)(s[i:]), i&7), v, vectorBytes, only(hint))
}

// Load16 is [Load4] for sixteen bytes.
func Load16[T ~int8 | ~uint8](s []T, i int, hint ...Hint) [16]T {
	return load(vector((*[16]T)(s[i:]), i&15), vectorBytes, only(hint))
}

// Store16 is the inverse of [Load16].
func Store16[T ~int8 | ~uint8](s []T, i int, v [16]T, hint ...Hint) {
	store(vector((*[16]T)(s[i:]), i&15), v, vectorBytes, only(hint))
}

const vectorBytes = 16

// vector checks that p, which is offset elements past a multiple of its length in
// its slice, can be moved in one access.
func vector[V any](p *V, offset int) *V {
	if offset != 0 || !aligned(p, vectorBytes) {
		panic("a 128-bit load or store is not aligned to 16 bytes")
	}
	return p
}

// aligned is always true on the CPU, where Go decides where a slice starts.
func aligned[T any](p *T, bytes int) bool { return !intrinsic.GPU || intrinsic.Aligned(p, bytes) }

func only(hints []Hint) Hint {
	switch len(hints) {
	case 0:
		return 0
	case 1:
		return hints[0]
	}
	panic("a load or store takes at most one hint")
}

func load[T any](p *T, align int, hint Hint) T {
	switch {
	case !intrinsic.GPU:
		return *p
	case hint == Streaming:
		return intrinsic.Load(p, align, ".cs")
	case hint == SkipL1:
		return intrinsic.Load(p, align, ".cg")
	case hint == ReadOnly:
		return intrinsic.Load(p, align, ".nc")
	}
	return intrinsic.Load(p, align, "")
}

func store[T any](p *T, v T, align int, hint Hint) {
	switch {
	case !intrinsic.GPU:
		*p = v
	case hint == Streaming:
		intrinsic.Store(p, v, align, ".cs")
	case hint == SkipL1:
		intrinsic.Store(p, v, align, ".cg")
	default:
		intrinsic.Store(p, v, align, "")
	}
}
