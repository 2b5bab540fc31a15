package kernel

import (
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/internal/intrinsic"
)

// AtomicAdd adds v to *p in one step, and returns the old value. p points into a
// buffer or shared memory.
//
// Unlike package sync/atomic it takes floats, and it does not order the thread's
// other reads and writes, which makes it faster. On a GPU, a float32 that is
// subnormal may count as zero.
func AtomicAdd[T Word](p *T, v T) (old T) {
	switch {
	case !intrinsic.GPU:
		return updateOnCPU(p, v, add[T])
	case isFloat[T]() && sizeIs[T](4):
		return intrinsic.Volatile[T]("atom?1.add.f32 $0, [$1], $2;", p, v)
	case isFloat[T]():
		return intrinsic.Volatile[T]("atom?1.add.f64 $0, [$1], $2;", p, v)
	case sizeIs[T](4):
		return intrinsic.Volatile[T]("atom?1.add.u32 $0, [$1], $2;", p, v)
	}
	return intrinsic.Volatile[T]("atom?1.add.u64 $0, [$1], $2;", p, v)
}

// AtomicMin is [AtomicAdd] with Go's min in place of addition.
func AtomicMin[T Word](p *T, v T) (old T) {
	switch {
	case !intrinsic.GPU:
		return updateOnCPU(p, v, lesser[T])
	case isFloat[T]():
		return updateOnGPU(p, v, lesser[T])
	case isSigned[T]() && sizeIs[T](4):
		return intrinsic.Volatile[T]("atom?1.min.s32 $0, [$1], $2;", p, v)
	case isSigned[T]():
		return intrinsic.Volatile[T]("atom?1.min.s64 $0, [$1], $2;", p, v)
	case sizeIs[T](4):
		return intrinsic.Volatile[T]("atom?1.min.u32 $0, [$1], $2;", p, v)
	}
	return intrinsic.Volatile[T]("atom?1.min.u64 $0, [$1], $2;", p, v)
}

// AtomicMax is [AtomicAdd] with Go's max in place of addition.
func AtomicMax[T Word](p *T, v T) (old T) {
	switch {
	case !intrinsic.GPU:
		return updateOnCPU(p, v, greater[T])
	case isFloat[T]():
		return updateOnGPU(p, v, greater[T])
	case isSigned[T]() && sizeIs[T](4):
		return intrinsic.Volatile[T]("atom?1.max.s32 $0, [$1], $2;", p, v)
	case isSigned[T]():
		return intrinsic.Volatile[T]("atom?1.max.s64 $0, [$1], $2;", p, v)
	case sizeIs[T](4):
		return intrinsic.Volatile[T]("atom?1.max.u32 $0, [$1], $2;", p, v)
	}
	return intrinsic.Volatile[T]("atom?1.max.u64 $0, [$1], $2;", p, v)
}

// updateOnGPU is a compare-and-swap loop, for what has no instruction.
func updateOnGPU[T Word](p *T, v T, combine func(a, b T) T) T {
	old := v // a guess, which the first attempt corrects
	for {
		next := combine(old, v)
		var found T
		if sizeIs[T](4) {
			found = intrinsic.Volatile[T]("atom?1.cas.b32 $0, [$1], $2, $3;", p, old, next)
		} else {
			found = intrinsic.Volatile[T]("atom?1.cas.b64 $0, [$1], $2, $3;", p, old, next)
		}
		if toBits(found) == toBits(old) || toBits(combine(found, v)) == toBits(found) {
			return found
		}
		old = found
	}
}

func updateOnCPU[T Word](p *T, v T, combine func(a, b T) T) T {
	// Package sync/atomic takes only integers, so *p is seen as one of its size.
	word := unsafe.Pointer(p)
	for {
		if sizeIs[T](4) {
			old := atomic.LoadUint32((*uint32)(word))
			if atomic.CompareAndSwapUint32((*uint32)(word), old, reinterpret[uint32](combine(reinterpret[T](old), v))) {
				return reinterpret[T](old)
			}
		} else {
			old := atomic.LoadUint64((*uint64)(word))
			if atomic.CompareAndSwapUint64((*uint64)(word), old, reinterpret[uint64](combine(reinterpret[T](old), v))) {
				return reinterpret[T](old)
			}
		}
	}
}
