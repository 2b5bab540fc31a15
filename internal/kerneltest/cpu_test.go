package kerneltest

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
)

// BenchmarkScaleOnCPU gives the speed of the smallest kernel, where the cost of a
// thread shows most, as a share of that of a loop split by hand among the cores.
func BenchmarkScaleOnCPU(b *testing.B) {
	x := random[float32](16<<20, 1, 1000)
	byHand := func(a float32) {
		var wg sync.WaitGroup
		for part := range slices.Chunk(x, len(x)/runtime.GOMAXPROCS(0)+1) {
			wg.Go(func() {
				for i := range part {
					part[i] *= a
				}
			})
		}
		wg.Wait()
	}
	for _, c := range []struct {
		name    string
		run     func(driver.LaunchConfig, []float32, float32) error
		threads int
	}{
		{"Index", runScaleOne, len(x)},
		{"Range", runScaleRange, len(x)},
		{"RangeOfASmallGrid", runScaleRange, 1000 * 256},
	} {
		b.Run(c.name, func(b *testing.B) {
			before := slices.Clone(x)
			var ratios []float64
			for b.Loop() {
				start := time.Now()
				require.NoError(b, c.run(driver.Cover(c.threads, 256), x, 2))
				middle := time.Now()
				byHand(0.5)
				ratios = append(ratios, float64(time.Since(middle))/float64(middle.Sub(start)))
			}
			require.True(b, slices.Equal(before, x))
			slices.Sort(ratios)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ratios[len(ratios)/2], "of-a-loop")
		})
	}
}
