package ffi_test

import (
	"io"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/ffi"
)

var (
	fixtureHandle uintptr // loaded once
	racing        bool    // the race detector is on, and makes sync.Pool drop its contents
	trampolines   = true  // false with the noasm tag
)

func symbol(t testing.TB, name string) uintptr {
	t.Helper()
	if fixtureHandle == 0 {
		handle, err := ffi.Open(cfixture.Build(t, "testdata/calls.c"))
		require.NoError(t, err)
		fixtureHandle = handle
	}
	addr := ffi.Lookup(fixtureHandle, name)
	require.NotZero(t, addr, name)
	return addr
}

func scope(t testing.TB) *ffi.Scope {
	return &ffi.Scope{Push: symbol(t, "push"), Pop: symbol(t, "pop"), Exchange: symbol(t, "exchange")}
}

func call0(fn uintptr) uint32 { return ffi.Call6(fn, 0, 0, 0, 0, 0, 0) }

func callWord(fn, a uintptr) uintptr {
	var f ffi.Frame
	f.Word(a)
	return f.CallWord(fn)
}

// arg is a value for argument i that fills the word.
func arg(i int) uintptr { return ^uintptr(0) / 31 * uintptr(i) }

func TestArguments(t *testing.T) {
	record, s := symbol(t, "record"), scope(t)
	type recorded = [17]uintptr
	for _, tc := range []struct {
		name string
		args int
		ctx  uintptr
		call func(out *recorded) uint32
	}{
		{"Call6", 6, 0, func(out *recorded) uint32 {
			return ffi.Call6(record, uintptr(unsafe.Pointer(out)), arg(1), arg(2), arg(3), arg(4), arg(5))
		}},
		{"CallIn6", 6, 9, func(out *recorded) uint32 {
			return ffi.CallIn6(s, 9, record, uintptr(unsafe.Pointer(out)), arg(1), arg(2), arg(3), arg(4), arg(5))
		}},
		{"Call16", 16, 0, func(out *recorded) uint32 {
			return ffi.Call16(record, uintptr(unsafe.Pointer(out)), arg(1), arg(2), arg(3), arg(4), arg(5), arg(6), arg(7),
				arg(8), arg(9), arg(10), arg(11), arg(12), arg(13), arg(14), arg(15))
		}},
		{"CallIn16", 16, 9, func(out *recorded) uint32 {
			return ffi.CallIn16(s, 9, record, uintptr(unsafe.Pointer(out)), arg(1), arg(2), arg(3), arg(4), arg(5), arg(6), arg(7),
				arg(8), arg(9), arg(10), arg(11), arg(12), arg(13), arg(14), arg(15))
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			out := new(recorded)
			assert.Equal(t, int32(-2), int32(tc.call(out)))
			for i := 1; i < tc.args; i++ {
				assert.Equal(t, arg(i), out[i], "argument %d", i)
			}
			assert.Equal(t, tc.ctx, out[16], "context")
			if !racing {
				assert.Zero(t, testing.AllocsPerRun(100, func() { tc.call(out) }))
			}
		})
	}
}

func TestWholeResult(t *testing.T) {
	assert.Equal(t, arg(30), callWord(symbol(t, "identity"), arg(30)))
	assert.Equal(t, "hello", ffi.GoString((*byte)(ffi.Pointer(callWord(symbol(t, "greeting"), 0)))))
	assert.Empty(t, ffi.GoString(nil))
	assert.Empty(t, ffi.GoString(new(byte)))
}

func TestStackIsAligned(t *testing.T) {
	fn := symbol(t, "misalignment")
	assert.Zero(t, call0(fn))
	assert.Zero(t, ffi.Call16(fn, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0))
	assert.Zero(t, new(ffi.Frame).Call(fn))
	assert.Zero(t, new(ffi.Frame).CallIn(scope(t), 1, fn))
	assert.Zero(t, ffi.CallIn6(scope(t), 1, fn, 0, 0, 0, 0, 0, 0))
	assert.Zero(t, ffi.CallIn6(&ffi.Scope{Push: fn, Pop: fn}, 1, fn, 0, 0, 0, 0, 0, 0), "at the push")
}

func TestFailedPush(t *testing.T) {
	record, pops := symbol(t, "record"), symbol(t, "pop_count")
	before := call0(pops)
	var out [17]uintptr
	assert.EqualValues(t, 201, ffi.CallIn6(scope(t), 0, record, uintptr(unsafe.Pointer(&out)), 1, 2, 3, 4, 5))
	assert.Zero(t, out, "the function must not run")
	assert.Equal(t, before, call0(pops))
}

func TestOuterContextSurvives(t *testing.T) {
	s, current := scope(t), symbol(t, "current")
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.Zero(t, ffi.Call6(s.Push, 3, 0, 0, 0, 0, 0))
	assert.EqualValues(t, 4, ffi.CallIn6(s, 4, current, 0, 0, 0, 0, 0, 0))
	var popped uintptr
	ffi.Call6(s.Pop, uintptr(unsafe.Pointer(&popped)), 0, 0, 0, 0, 0)
	assert.EqualValues(t, 3, popped)
}

func TestModeIsRelaxedForTheCallAlone(t *testing.T) {
	s, mode := scope(t), symbol(t, "current_mode")
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for _, own := range []uint32{1, 2, 0} {
		exchanged := own
		ffi.Call6(s.Exchange, uintptr(unsafe.Pointer(&exchanged)), 0, 0, 0, 0, 0)
		assert.EqualValues(t, 2, ffi.CallIn6(s, 4, mode, 0, 0, 0, 0, 0, 0))
		assert.Equal(t, own, call0(mode))
		assert.EqualValues(t, 201, ffi.CallIn6(s, 0, mode, 0, 0, 0, 0, 0, 0))
		assert.Equal(t, own, call0(mode), "after a failed push")
		assert.Equal(t, own, ffi.CallIn6(&ffi.Scope{Push: s.Push, Pop: s.Pop}, 4, mode, 0, 0, 0, 0, 0, 0), "with no exchange")
	}
}

// Goroutines hop between threads while the profiler, the tracer and the collector interrupt them.
func TestUnderLoad(t *testing.T) {
	s, current, depth := scope(t), symbol(t, "current"), symbol(t, "current_depth")
	if pprof.StartCPUProfile(io.Discard) == nil { // fails if the test binary is being profiled already
		defer pprof.StopCPUProfile()
	}
	if trace.Start(io.Discard) == nil {
		defer trace.Stop()
	}
	var wg sync.WaitGroup
	for ctx := uintptr(1); ctx <= 8; ctx++ {
		wg.Go(func() {
			for i := range 20_000 {
				inside, outside := ffi.CallIn6(s, ctx, current, 0, 0, 0, 0, 0, 0), call0(depth)
				if uintptr(inside) != ctx || outside != 0 {
					t.Errorf("call in context %d ran in %d, and then the thread had %d contexts", ctx, inside, outside)
					return
				}
				if i%10_000 == 0 {
					runtime.GC()
				} else if i%100 == 0 {
					runtime.Gosched()
				}
			}
		})
	}
	wg.Wait()
}

// growStack moves the goroutine's stack, and has other goroutines overwrite the old one.
func growStack() {
	recurse(256)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { recurse(16) })
	}
	wg.Wait()
}

//go:noinline
func recurse(n int) byte {
	var pad [512]byte
	for i := range pad {
		pad[i] = byte(n)
	}
	if n == 0 {
		return 0
	}
	return recurse(n-1) + pad[n]
}

// onSmallStack runs f on new goroutines, whose stacks have yet to grow.
func onSmallStack(f func()) {
	for range 10 {
		var wg sync.WaitGroup
		wg.Go(f)
		wg.Wait()
	}
}

func TestCallbackMovesStack(t *testing.T) {
	s, fn, current := scope(t), symbol(t, "call_then_store"), symbol(t, "current")
	callback := ffi.NewCallback(func(ctx uintptr) {
		growStack()
		assert.EqualValues(t, 8, ffi.CallIn6(s, 8, current, 0, 0, 0, 0, 0, 0), "a nested call")
		assert.EqualValues(t, ctx, call0(current))
	})
	onSmallStack(func() {
		var out int32
		assert.EqualValues(t, 5, ffi.Call6(fn, callback, 0, uintptr(unsafe.Pointer(&out)), 0, 0, 0))
		assert.EqualValues(t, 42, out)
	})
	onSmallStack(func() {
		var out int32
		assert.EqualValues(t, 5, ffi.CallIn6(s, 7, fn, callback, 7, uintptr(unsafe.Pointer(&out)), 0, 0, 0))
		assert.EqualValues(t, 42, out)
	})
	onSmallStack(func() {
		var out int32
		var f ffi.Frame
		f.Word(callback)
		f.Word(0)
		f.Pointer(unsafe.Pointer(&out))
		assert.EqualValues(t, 5, int32(f.CallWord(fn)))
		assert.EqualValues(t, 42, out)
	})
}

func TestPushMovesStack(t *testing.T) {
	s, record, setOnPush := scope(t), symbol(t, "record"), symbol(t, "set_on_push")
	callWord(setOnPush, ffi.NewCallback(growStack))
	defer callWord(setOnPush, 0)
	onSmallStack(func() {
		var out [17]uintptr
		ffi.CallIn16(s, 16, record, uintptr(unsafe.Pointer(&out)), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
		assert.Equal(t, []uintptr{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}, out[1:])
	})
	onSmallStack(func() {
		var out [17]uintptr
		var f ffi.Frame
		f.Pointer(unsafe.Pointer(&out))
		for i := range uintptr(15) {
			f.Word(i + 1)
		}
		f.CallIn(s, 16, record)
		assert.Equal(t, []uintptr{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}, out[1:])
	})
}

func TestCallbackResult(t *testing.T) {
	callback := ffi.NewCallback(func(x int32) int32 { return 2 * x })
	assert.EqualValues(t, -6, int32(ffi.Call6(symbol(t, "call_for_result"), callback, 0, 0, 0, 0, 0)))
}

func TestCallbackFromForeignThread(t *testing.T) {
	got := make(chan uintptr, 1)
	callback := ffi.NewCallback(func(x uintptr) { growStack(); got <- x })
	require.Zero(t, ffi.Call6(symbol(t, "call_on_new_thread"), callback, arg(7), 0, 0, 0, 0))
	assert.Equal(t, arg(7), <-got)
}

func TestLibraries(t *testing.T) {
	path := cfixture.Build(t, "testdata/calls.c")
	assert.Zero(t, ffi.Loaded(path))
	handle, err := ffi.Open(path)
	require.NoError(t, err)
	assert.Equal(t, path, ffi.Path(handle))
	assert.Zero(t, ffi.Lookup(handle, "no_such_function"))
	assert.Equal(t, handle, ffi.Loaded(path))
	ffi.Close(handle)
	ffi.Close(handle)
	assert.Zero(t, ffi.Loaded(path))

	_, err = ffi.Open(filepath.Join(filepath.Dir(path), "absent"))
	assert.Error(t, err)
}

func TestUnsupportedBuild(t *testing.T) {
	if ffi.Supported {
		t.Skip("this build can call C")
	}
	_, err := ffi.Open("/any/library")
	assert.Error(t, err)
	assert.NotZero(t, call0(0), "a call must not seem to succeed")
}

func BenchmarkCall(b *testing.B) {
	s, fn := scope(b), symbol(b, "identity")
	b.Run("Call6", func(b *testing.B) {
		for b.Loop() {
			ffi.Call6(fn, 1, 2, 3, 4, 5, 6)
		}
	})
	b.Run("CallIn16", func(b *testing.B) {
		for b.Loop() {
			ffi.CallIn16(s, 1, fn, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)
		}
	})
	b.Run("CallWord", func(b *testing.B) {
		for b.Loop() {
			callWord(fn, 1)
		}
	})
}
