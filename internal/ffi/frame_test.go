package ffi_test

import (
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/ffi"
)

func assertNoAllocation(t *testing.T, f func()) {
	t.Helper()
	if !racing {
		assert.Zero(t, testing.AllocsPerRun(100, f))
	}
}

func TestFrameWithMostArguments(t *testing.T) {
	record, s := symbol(t, "record24"), scope(t)
	for _, ctx := range []uintptr{0, 9} {
		out := new([ffi.MaxArgs]uintptr)
		var status uint32
		call := func() {
			var f ffi.Frame
			f.Pointer(unsafe.Pointer(out))
			for i := 1; i < ffi.MaxArgs; i++ {
				f.Word(arg(i))
			}
			if ctx == 0 {
				status = f.Call(record)
			} else {
				status = f.CallIn(s, ctx, record)
			}
		}
		call()
		assert.Equal(t, int32(-2), int32(status))
		for i := 1; i < ffi.MaxArgs; i++ {
			assert.Equal(t, arg(i), out[i-1], "argument %d", i)
		}
		assert.Equal(t, ctx, out[ffi.MaxArgs-1], "context")
		assertNoAllocation(t, call)
	}
}

func TestFrameWithFloats(t *testing.T) {
	mixed, out := symbol(t, "mixed"), make([]float64, 19)
	var result float64
	call := func() {
		var f ffi.Frame
		f.Pointer(unsafe.Pointer(&out[0]))
		for i := 1; i <= len(out); i++ {
			switch i % 4 {
			case 1:
				f.Float32(float32(i))
			case 3:
				f.Float64(float64(i))
			default:
				f.Word(uintptr(i))
			}
		}
		result = f.CallFloat64(mixed)
	}
	call()
	assert.Equal(t, oneTo(19), out)
	assert.EqualValues(t, 18, result)
	if trampolines || runtime.GOOS == "windows" {
		assertNoAllocation(t, call)
	}

	var f ffi.Frame
	f.Word(5)
	assert.Equal(t, float32(2.5), f.CallFloat32(symbol(t, "half_of")))
}

func TestWholeResultDoesNotAllocate(t *testing.T) {
	identity := symbol(t, "identity")
	assertNoAllocation(t, func() { callWord(identity, arg(30)) })
}

func TestFrameWithLargeStruct(t *testing.T) {
	out := make([]float64, 5)
	var f ffi.Frame
	f.Pointer(unsafe.Pointer(&out[0]))
	f.Word(1)
	ffi.Struct(&f, [128]byte{0: 2, 64: 3, 127: 4})
	f.Word(5)
	assert.EqualValues(t, 3, f.Call(symbol(t, "by_id")))
	assert.Equal(t, oneTo(5), out)
}
