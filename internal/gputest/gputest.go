// Package gputest is what this module's own tests share: a few kernels, and
// helpers that end the test on an error.
package gputest

import (
	"context"
	"math/rand/v2"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
)

// Calls returns a device's call table and context, to act behind its back.
func Calls(dev *driver.Device) (calls.Table, cu.Context) {
	d := bridge.CoreDevice(dev)
	_, c := d.Calls()
	return d.Driver(), c
}

// Stream returns a new stream, which the device closes.
func Stream(t testing.TB, dev *driver.Device) *driver.Stream {
	t.Helper()
	s, err := dev.NewStream()
	require.NoError(t, err)
	return s
}

// Make returns a zeroed buffer that is closed when the test ends.
func Make[T any](t testing.TB, s *driver.Stream, n int) alloc.Buffer[T] {
	t.Helper()
	buf, err := alloc.Make[T](s, n)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, buf.Close()) })
	return buf
}

// Upload returns a buffer of data that is closed when the test ends.
func Upload[T any](t testing.TB, s *driver.Stream, data []T) alloc.Buffer[T] {
	t.Helper()
	buf := Make[T](t, s, len(data))
	require.NoError(t, async.Upload(t.Context(), s, buf, data))
	return buf
}

// Download returns what buf holds after the work queued on s.
func Download[T any](t testing.TB, s *driver.Stream, buf alloc.Buffer[T]) []T {
	t.Helper()
	data := make([]T, buf.Len())
	require.NoError(t, async.Download(t.Context(), s, data, buf))
	return data
}

// Floats returns n numbers that depend only on the seed.
func Floats(seed uint64, n int) []float32 {
	r := rand.New(rand.NewPCG(seed, 0))
	x := make([]float32, n)
	for i := range x {
		x[i] = r.Float32()
	}
	return x
}

// Stall holds up s until release is called or the test ends. It fails the test
// rather than hold up a GPU for long.
//
// On a real GPU it also holds up every other host function, and anything that
// frees memory or loads or unloads a module.
func Stall(t testing.TB, s *driver.Stream) (release func()) {
	t.Helper()
	released, ended := make(chan struct{}), t.Context().Done()
	require.NoError(t, s.LaunchFunc(func() {
		select {
		case <-released:
		case <-ended:
		case <-time.After(5 * time.Second):
			var stacks strings.Builder
			_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // a Builder does not fail
			t.Errorf("a stalled stream was not released in time\n%s", &stacks)
		}
	}))
	return sync.OnceFunc(func() { close(released) })
}

// Soon returns a context that ends in a few milliseconds, for waits that must not finish.
func Soon(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
