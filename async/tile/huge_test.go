package tile

import (
	"math/bits"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/gputest"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// inParallel calls fn for each i below n.
func inParallel(n int, fn func(i int)) {
	var wg sync.WaitGroup
	workers := runtime.GOMAXPROCS(0)
	for w := range workers {
		wg.Go(func() {
			for i := w * n / workers; i < (w+1)*n/workers; i++ {
				fn(i)
			}
		})
	}
	wg.Wait()
}

// There are more than 2^31 elements, and more than 2^32 bytes. With
// PURECUDA_TEST_LONG set, every path is tried besides the chosen one.
func TestHugeTensors(t *testing.T) {
	t.Parallel()
	dev := cudatest.GPU(t)
	free, _, err := dev.MemoryInfo()
	require.NoError(t, err)
	if testing.Short() || sanitized() || bits.UintSize < 64 || free < 10<<30 {
		t.Skip("this needs 10 GiB on the GPU, half that on the host, and some seconds")
	}
	s := gputest.Stream(t, dev)
	l, err := libraries.Get(bridge.CoreDevice(dev))
	require.NoError(t, err)

	// The source repeats with a prime period, so any misplaced run shows.
	const period = 65521
	pattern, side := randomValues[uint16](newRand(1), period), 46368
	host := make([]uint16, side*side)
	inParallel(ceilDiv(len(host), period), func(i int) { copy(host[i*period:], pattern) })
	src, dst := gputest.Upload(t, s, host), gputest.Make[uint16](t, s, len(host))

	for _, route := range routes {
		rows, cols := side-8, side
		if route == 0 {
			rows, cols = 46349, 46351 // primes
		} else if l.arch < route.internal().Arch() || os.Getenv("PURECUDA_TEST_LONG") == "" {
			continue
		}
		n := rows * cols
		from, to, got := src.Slice(0, n), dst.Slice(0, n), host[:n]

		// Element (i, j) of the result is times the source's element i*down + j*along.
		check := func(o operation, rows, cols, down, along int, times uint16) {
			o.op, o.prefer = Add, route
			require.NoError(t, o.run())
			assert.True(t, route == 0 || o.pathsUsed[route.internal()], "%v took %v", o.task, o.pathsUsed)
			require.NoError(t, async.Download(t.Context(), s, got, to))
			wrong := make([]bool, rows)
			inParallel(rows, func(i int) {
				at, diff := i*down%period, uint16(0)
				for _, v := range got[i*cols:][:cols] {
					diff |= v ^ times*pattern[at]
					if at += along; at >= period {
						at -= period
					}
				}
				wrong[i] = diff != 0
			})
			assert.False(t, slices.Contains(wrong, true), "%v, %s: row %d is wrong", o.task, routeName(route), slices.Index(wrong, true))
		}
		check(newOperation(tk.Transpose, s, Of(to, cols, rows), Of(from, rows, cols)), cols, rows, 1, cols, 1)
		check(newOperation(tk.Copy, s, Of(to, n), Of(from, n)), rows, cols, cols, 1, 1)
		check(newOperation(tk.Reduce, s, Of(to, rows, cols), Of(from, rows, cols)), rows, cols, cols, 1, 2)
	}
}
