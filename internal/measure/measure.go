// Package measure times things against each other, for benchmarks.
package measure

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"
)

// Medians returns each function's median time. They take turns in short bursts,
// so that a machine whose speed drifts treats all alike, until each has run at
// least five times and the budget is spent. A burst's first run is not counted,
// since it finds the caches as the previous function left them.
func Medians(budget time.Duration, fns ...func()) []time.Duration {
	const leastRuns, burst = 5, 500 * time.Microsecond
	times := make([][]time.Duration, len(fns))
	few := func(t []time.Duration) bool { return len(t) < leastRuns }
	for begin := time.Now(); time.Since(begin) < budget || slices.ContainsFunc(times, few); {
		for i, fn := range fns {
			fn()
			for n, turn := 0, time.Now(); n < 3 || time.Since(turn) < burst; n++ {
				start := time.Now()
				fn()
				times[i] = append(times[i], time.Since(start))
			}
		}
	}
	medians := make([]time.Duration, len(fns))
	for i, t := range times {
		medians[i] = Quantile(t, 0.5)
	}
	return medians
}

// Quantile sorts times and returns the one that a fraction q of them precede.
func Quantile(times []time.Duration, q float64) time.Duration {
	slices.Sort(times)
	return times[min(int(q*float64(len(times))), len(times)-1)]
}

// Random returns n bytes that depend only on the seed.
func Random(seed uint64, n int) []byte {
	data := make([]byte, n)
	source := rand.NewPCG(seed, 0)
	var word [8]byte
	for i := 0; i < n; i += len(word) {
		binary.LittleEndian.PutUint64(word[:], source.Uint64())
		copy(data[i:], word[:])
	}
	return data
}
