package alloc_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// BenchmarkMakeContext makes and closes a buffer that a cache has ready.
func BenchmarkMakeContext(b *testing.B) {
	dev := cudatest.GPU(b)
	s := gputest.Stream(b, dev)
	budget := testutil.Must(alloc.NewBudget(stacked(byDefault)(b, dev), 1<<30))(b)
	for name, options := range map[string][]alloc.MakeOption{"cache": {alloc.Uninitialized()}, "budget": {alloc.Uninitialized(), alloc.From(budget)}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				buf, err := alloc.MakeContext[byte](b.Context(), s, 1000, options...)
				if err != nil || buf.Close() != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkBudgetOverload has 64 clients with deadlines of 10 ms ask a budget of
// 64 MiB for 8 MiB each, and leave work behind that takes longer. It reports the most
// that the cache took from the GPU, and how late the requests that timed out returned.
func BenchmarkBudgetOverload(b *testing.B) {
	dev := cudatest.GPU(b)
	cache := testutil.Must(alloc.DefaultCache(dev))(b)
	from := alloc.From(testutil.Must(alloc.NewBudget(cache, 64*mib))(b))
	var mu sync.Mutex
	var late []time.Duration
	request := func() error {
		s, err := dev.NewStream()
		if err != nil {
			return err
		}
		defer s.Close()
		deadline := time.Now().Add(10 * time.Millisecond)
		ctx, cancel := context.WithDeadline(b.Context(), deadline)
		defer cancel()
		buf, err := alloc.MakeContext[byte](ctx, s, 8*mib, from)
		if err == nil {
			return errors.Join(s.LaunchFunc(func() { time.Sleep(3 * time.Millisecond) }), s.Use(buf), buf.Close())
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		lateBy := time.Since(deadline)
		mu.Lock()
		defer mu.Unlock()
		late = append(late, lateBy)
		return nil
	}
	for b.Loop() {
		var clients sync.WaitGroup
		for range 64 {
			clients.Go(func() {
				if err := request(); err != nil {
					b.Error(err)
				}
			})
		}
		clients.Wait()
	}
	slices.Sort(late)
	if len(late) == 0 {
		b.Fatal("no request timed out")
	}
	b.ReportMetric(late[len(late)*99/100].Seconds()*1000, "ms-late-p99")
	b.ReportMetric(float64(cache.Stats().Peak)/mib, "peak-MiB")
}
