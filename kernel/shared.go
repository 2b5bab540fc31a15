package kernel

import (
	"reflect"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/internal/intrinsic"
	"github.com/purecuda/purecuda/internal/plain"
)

// Shared returns a variable that all the threads of a block share, in the GPU's
// fast on-chip memory. T is usually an array:
//
//	tile := kernel.Shared[[32][33]float32](t)
//
// Each call in the source has a variable of its own, and so does each place from
// which a function that contains one is called. A call in a loop returns the same
// variable each time. A block can have 48 KiB of them.
//
// Unlike other Go variables it does not start as zero: write it before reading
// it, with a [Thread.Sync] between if different threads do the two. On the CPU it
// starts with every bit set, unless it holds pointers, so that such a mistake shows
// as NaN or -1.
func Shared[T any](t Thread) *T {
	if intrinsic.GPU {
		return intrinsic.Shared[T]()
	}
	var v *T
	var pcs [maxCallDepth]uintptr
	return (*T)(t.batch.block.sharedMemory(callChain(pcs[:]), reflect.TypeOf(v).Elem(), int(unsafe.Sizeof(*v))))
}

// DynamicShared returns the block's dynamic shared memory, whose size in bytes is
// the launch's SharedMemory. Every call returns the same memory, whatever T is.
// T holds no pointers. Like [Shared], it does not start as zero.
func DynamicShared[T any](t Thread) []T {
	if intrinsic.GPU {
		return intrinsic.DynamicShared[T]()
	}
	var v *T
	b := t.batch.block
	memory := b.sharedMemory(nil, reflect.TypeOf(v).Elem(), b.grid.sharedBytes)
	return unsafe.Slice((*T)(memory), b.grid.sharedBytes/int(unsafe.Sizeof(*v)))
}

// sharedVariable is some shared memory on the CPU.
type sharedVariable struct {
	chain  []uintptr    // of the calls that lead to it; empty for the dynamic memory
	of     reflect.Type // of the first call, which has been checked
	memory unsafe.Pointer
	older  *sharedVariable
}

// maxCallDepth is how many calls tell shared variables apart on the CPU.
const maxCallDepth = 48

// callChain returns the return addresses from its caller out to Batch.call, below
// which the threads' stacks differ.
func callChain(pcs []uintptr) []uintptr {
	pcs = pcs[:runtime.Callers(2, pcs)]
	if end := slices.Index(pcs, batchReturnAddress()); end >= 0 {
		return pcs[:end]
	}
	return pcs
}

// batchReturnAddress returns where in Batch.call a kernel's body returns to.
var batchReturnAddress = sync.OnceValue(func() uintptr {
	var pc [1]uintptr
	probe := Batch{block: &block{grid: &grid{body: func(*Batch) { runtime.Callers(2, pc[:]) }}}}
	probe.call()
	return pc[0]
})

// sharedMemory finds or makes a variable. Finding takes no lock, which would tell
// the race detector that the threads had synchronised.
func (b *block) sharedMemory(chain []uintptr, of reflect.Type, size int) unsafe.Pointer {
	if v := b.shared.Load().find(chain); v != nil && v.of == of {
		return v.memory
	}
	notPlain := plain.Check(of)
	if notPlain != nil && len(chain) == 0 {
		panic("dynamic shared memory: " + notPlain.Error())
	}
	b.sharedMu.Lock()
	defer b.sharedMu.Unlock()
	v := b.shared.Load().find(chain)
	if v == nil {
		v = &sharedVariable{chain: slices.Clone(chain), of: of, older: b.shared.Load()}
		if notPlain != nil {
			v.memory = reflect.New(of).UnsafePointer()
		} else {
			// The type has no pointers, and needs no more alignment than a uint64.
			v.memory = unsafe.Pointer(&slices.Repeat([]uint64{^uint64(0)}, size/8+1)[0])
		}
		b.shared.Store(v)
	}
	return v.memory
}

func (v *sharedVariable) find(chain []uintptr) *sharedVariable {
	for v != nil && !slices.Equal(v.chain, chain) {
		v = v.older
	}
	return v
}
