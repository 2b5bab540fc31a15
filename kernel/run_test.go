package kernel_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/kernel"
)

// Package internal/kerneltest tests all that means the same on a GPU. These tests
// are for what only the CPU does.

func panicOf(t *testing.T, err error) *kernel.PanicError {
	t.Helper()
	var p *kernel.PanicError
	require.ErrorAs(t, err, &p)
	return p
}

func TestEveryThreadRunsOnceWhoeverWaitsFirst(t *testing.T) {
	config := driver.LaunchConfig{Grid: driver.Dim{X: 3}, Block: driver.Dim{X: 4, Y: 3, Z: 2}}
	for first := range 25 {
		var runs [3][24]int
		err := run(config, func(t kernel.Thread) {
			at := t.ThreadIdx()
			rank := at.X + 4*at.Y + 12*at.Z
			if runs[t.BlockIdx().X][rank]++; rank >= first && t.SyncCount(true) != 24-first {
				panic("wrong count")
			}
		})
		require.NoError(t, err)
		for _, block := range runs {
			for _, n := range block {
				require.Equal(t, 1, n)
			}
		}
	}
}

func TestTheLowestPanicIsReportedAndOtherThreadsGoOn(t *testing.T) {
	for _, waits := range []bool{false, true} {
		var finished atomic.Int32
		p := panicOf(t, run(driver.Cover(40*8, 8), func(t kernel.Thread) {
			if waits && t.Index()%8 > 1 {
				t.Sync()
			}
			if t.Index() > 16 && t.Index()%2 == 0 {
				panic(t.Index())
			}
			finished.Add(1)
		}))
		assert.Equal(t, kernel.PanicError{Kernel: "example", File: "run_test.go", Line: p.Line, Message: "panic: 18", Block: kernel.Dim{X: 2}, Thread: kernel.Dim{X: 2}}, *p)
		assert.Equal(t, int32(160+9), finished.Load())
	}
}

func TestMistakesAreErrorsAndNeverHang(t *testing.T) {
	for message, body := range map[string]func(kernel.Thread){
		"deadlock: Sync waits": func(t kernel.Thread) {
			if t.Lane() == 0 {
				t.Sync()
			} else {
				t.SyncWarp()
			}
		},
		"deadlock: threads that must act together wait in both Any and Shuffle": func(t kernel.Thread) {
			if t.Lane() == 3 {
				t.Any(true)
			} else {
				kernel.Shuffle(t, 1, 0)
			}
		},
		"deadlock: Barrier.Wait waits": func(t kernel.Thread) {
			b := kernel.Shared[kernel.Barrier](t)
			if t.Index() == 0 {
				b.Init(t, 65)
			}
			t.Sync()
			b.Arrive(t)
			b.Wait(t, 0)
		},
		"before its Init":    func(t kernel.Thread) { kernel.Shared[kernel.Barrier](t).Arrive(t) },
		"from 1 to":          func(t kernel.Thread) { kernel.Shared[kernel.Barrier](t).Init(t, 0) },
		"refers to Go":       func(t kernel.Thread) { kernel.DynamicShared[[]int](t) },
		"4, 8 or 16 bytes":   func(t kernel.Thread) { kernel.CopyAsync(t, make([]float32, 3), nil) },
		"at most one hint":   func(kernel.Thread) { kernel.Load4(make([]float32, 4), 0, kernel.ReadOnly, kernel.SkipL1) },
		"groups is negative": func(t kernel.Thread) { t.WaitCopies(-1) },
	} {
		p := panicOf(t, run(driver.Cover(64, 64), body))
		assert.Contains(t, p.Message, message)
		assert.Equal(t, "run_test.go", p.File)
	}
}

func TestUnwrittenValuesStandOut(t *testing.T) {
	require.NoError(t, run(driver.Cover(8, 1), func(thread kernel.Thread) {
		v := kernel.Shared[float32](thread)
		assert.True(t, kernel.IsNaN(*v), "no block sees another's value")
		*v = 1
		assert.Equal(t, -1, kernel.Shuffle(thread, 7, 5), "from a lane that is not there")
	}))
}

func TestBadLaunchesAreRefused(t *testing.T) {
	one := driver.Dim{X: 1}
	for _, config := range []driver.LaunchConfig{
		{}, driver.Cover(10, 0), driver.Cover(-1, 1), driver.Cover(1, 1025),
		{Grid: one, Block: driver.Dim{X: 64, Y: 32}}, {Grid: one, Block: driver.Dim{X: 1, Z: 65}}, {Grid: driver.Dim{X: 1, Y: 65536}, Block: one},
		{Grid: one, Block: one, SharedMemory: -1}, {Grid: one, Block: one, SharedMemory: 1 << 30},
		{Grid: driver.Dim{X: 1 << 20}, Block: one, Cooperative: true},
	} {
		assert.ErrorIs(t, run(config, func(kernel.Thread) { panic("ran") }), driver.ErrInvalid, "%+v", config)
	}
	assert.ErrorIs(t, kernel.Run("test", driver.Cover(1, 1), nil), driver.ErrInvalid)
}

func TestNewTensorMapRefusesWhatAGPUWould(t *testing.T) {
	for message, c := range map[string]struct {
		shape, box []int
		option     kernel.TensorMapOption
	}{
		"same number of dimensions": {shape: []int{64}, box: []int{1, 4}},
		"does not have the slice's": {shape: []int{4, 8}, box: []int{1, 4}},
		"between 1 and 256":         {shape: []int{8, 8}, box: []int{0, 4}},
		"does not fit":              {shape: []int{2, 4, 8}, box: []int{256, 256, 256}},
		"multiples of 16 bytes":     {shape: []int{32, 2}, box: []int{1, 4}},
		"a swizzle spans":           {[]int{8, 8}, []int{1, 8}, kernel.Swizzle(64)},
		"has no NaN":                {[]int{8, 8}, []int{1, 8}, kernel.PadNaN()},
	} {
		_, err := kernel.NewTensorMap(make([]int32, 64), c.shape, c.box, c.option)
		assert.ErrorIs(t, err, driver.ErrInvalid)
		assert.ErrorContains(t, err, message)
	}
}

// BenchmarkWaiting reports what a thread costs on the CPU once it has to wait.
func BenchmarkWaiting(b *testing.B) {
	const threads = 1 << 16
	for name, body := range map[string]func(kernel.Thread){
		"Sync":     func(t kernel.Thread) { t.Sync() },
		"BlockSum": func(t kernel.Thread) { kernel.BlockSum(t, 1) },
		"Shared": func(t kernel.Thread) {
			kernel.Shared[[256]int](t)[t.ThreadIdx().X] = 1
			for range 8 {
				t.Sync()
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, run(driver.Cover(threads, 256), body))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*threads), "ns/thread")
		})
	}
}
