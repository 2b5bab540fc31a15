package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/diagnose"
	"github.com/purecuda/purecuda/internal/measure"
)

type benchmark struct {
	deviceHeader
	Results diagnose.List[result] `json:"results"`
}

// A result is the median time of one operation.
type result struct {
	Group       string  `json:"group"`
	Name        string  `json:"name"`
	Bytes       int     `json:"bytes,omitempty"`
	Nanoseconds float64 `json:"nanoseconds"`
	Speed       float64 `json:"gb_per_second,omitempty"` // of a copy
}

func (b benchmark) ok() bool { return len(b.Problems) == 0 }

func (t tool) bench() benchmark {
	s, j := t.choose(benchJob)
	b := benchmark{deviceHeader: s}
	if s.Device != nil {
		var err error
		if b.Results, err = supervise[[]result](j, t.err.progress); err != nil {
			b.Problems = problems{jobProblem(err)}
		}
	}
	return b
}

// A benchCase is one way to do an operation that is being timed. Each run does it reps times.
type benchCase struct {
	name string
	reps int
	run  func() error
}

// bencher runs the measurements of cudainfo bench on one GPU.
type bencher struct {
	*session
	ctx     context.Context
	budget  time.Duration // for each case
	sizes   []int
	results *[]result
	begin   progressFunc
	step    int
}

func (j job) bench(results *[]result, begin progressFunc) error {
	begin("opening the GPU")
	r, err := j.session()
	if err != nil {
		return err
	}
	defer r.dev.Close()
	free, _, err := r.dev.MemoryInfo()
	if err != nil {
		return err
	}
	b := &bencher{session: r, ctx: context.Background(), budget: 50 * time.Millisecond, sizes: []int{4 << 10, 1 << 20}, results: results, begin: begin}
	if j.Simulate {
		b.budget, b.sizes[1] = time.Millisecond, 256<<10
	}
	for _, size := range []int{16 << 20, 256 << 20} {
		if !j.Simulate && int64(size) <= free/4 {
			b.sizes = append(b.sizes, size)
		}
	}
	return runSteps(b.copies, b.launches, b.allocations)
}

// time measures the cases and records their results. They run in turns, so that a change
// in the machine's load affects them alike.
func (b *bencher) time(group string, size int, isCopy bool, cases ...benchCase) (err error) {
	b.step++
	b.begin(fmt.Sprintf("measuring %s%s, %d of %d", group, when(isCopy, " of "+inBytes(size)), b.step, 3*len(b.sizes)+2))
	runs := make([]func(), len(cases))
	for i, t := range cases {
		runs[i] = func() {
			if err == nil {
				err = t.run()
			} else {
				time.Sleep(b.budget) // after an error, use up the time budget without more work
			}
		}
	}
	times := measure.Medians(b.budget*time.Duration(len(runs)), runs...)
	if err != nil {
		return err
	}
	for i, t := range cases {
		r := result{Group: group, Name: t.name, Bytes: size, Nanoseconds: float64(max(times[i], 1)) / float64(t.reps)}
		if isCopy {
			r.Speed = float64(size) / r.Nanoseconds
		}
		*b.results = append(*b.results, r)
	}
	return nil
}

func (b *bencher) copies() error {
	most := b.sizes[len(b.sizes)-1]
	b.begin("allocating")
	var buffers [3]alloc.Buffer[byte]
	for i, kind := range []alloc.Kind{alloc.PinnedMemory, alloc.DeviceMemory, alloc.DeviceMemory} {
		var err error
		if buffers[i], err = alloc.New[byte](b.dev, kind, most); err != nil {
			return err
		}
		defer buffers[i].Close()
	}
	data, back := measure.Random(1, most), make([]byte, most)
	for _, size := range b.sizes {
		err := b.copiesOf(data[:size], back[:size], buffers[0].Slice(0, size), buffers[1].Slice(0, size), buffers[2].Slice(0, size))
		if err != nil {
			return err
		}
	}
	return nil
}

// copiesOf times each copy to its completion, then makes sure that each moves the data.
func (b *bencher) copiesOf(data, back []byte, pinned, first, second alloc.Buffer[byte]) error {
	ctx, c := b.ctx, async.Blocking(b.s)
	host, err := pinned.Host()
	if err != nil {
		return err
	}
	copy(host, data)
	// The public packages do not offer the driver's own copy of Go memory, so this calls it directly.
	pageable := func(work core.Work) func() error {
		return func() error { return errors.Join(bridge.CoreStream(b.s).Enqueue("copy", work), b.s.Wait(ctx)) }
	}
	up := []benchCase{
		{"pinned", 1, func() error { return async.Copy(ctx, c, first, pinned) }},
		{"pageable", 1, pageable(func(t calls.Table, c cu.Context, s cu.Stream) error {
			return t.MemcpyHtoDAsync(c, first.Addr(), data, s)
		})},
		{"staged", 1, func() error { return async.Upload(ctx, c, first, data) }},
	}
	across := benchCase{"device", 1, func() error { return async.Copy(ctx, c, second, first) }}
	down := []benchCase{
		{"pinned", 1, func() error { return async.Copy(ctx, c, pinned, second) }},
		{"pageable", 1, pageable(func(t calls.Table, c cu.Context, s cu.Stream) error {
			return t.MemcpyDtoHAsync(c, back, second.Addr(), s)
		})},
		{"staged", 1, func() error { return async.Download(ctx, c, back, second) }},
	}
	err = runSteps(
		func() error { return b.time("upload", len(data), true, up...) },
		func() error { return b.time("copy", len(data), true, across) },
		func() error { return b.time("download", len(data), true, down...) },
	)
	if err != nil {
		return err
	}
	for i, end := range [][]byte{host, back, back} {
		wipeDevice := func() error { return errors.Join(async.Fill(ctx, c, first, 0), async.Fill(ctx, c, second, 0)) }
		wipeHost := func() error { clear(end); return nil }
		if err := runSteps(wipeDevice, up[i].run, across.run, wipeHost, down[i].run); err != nil {
			return err
		}
		if !bytes.Equal(end, data) {
			return fmt.Errorf("a %s copy of %s changed the data", up[i].name, inBytes(len(data)))
		}
	}
	return nil
}

// repeat returns a case that calls once reps times and then waits for the stream. It is for
// operations that are too quick to time singly.
func (b *bencher) repeat(name string, reps int, once func() error) benchCase {
	return benchCase{name, reps, func() error {
		for range reps {
			if err := once(); err != nil {
				return err
			}
		}
		return b.s.Wait(b.ctx)
	}}
}

func (b *bencher) launches() error {
	k, err := b.kernel(kernelsPTX, "empty")
	if err != nil {
		return err
	}
	launch := func() error { return b.s.Launch(k, driver.Cover(1, 1)) }
	return b.time("launch", 0, false, b.repeat("back to back", 200, launch), b.repeat("and wait", 1, launch))
}

func (b *bencher) allocations() error {
	const size = 1 << 20
	from := func(options ...alloc.MakeOption) func() error {
		options = append(options, alloc.Uninitialized())
		return func() error {
			buf, err := alloc.Make[byte](b.s, size, options...)
			return errors.Join(err, buf.Close())
		}
	}
	cases := []benchCase{b.repeat("cache", 1000, from())}
	if featuresOf(b.info)["pools"] {
		pool, err := alloc.NewPool(b.dev, math.MaxInt64)
		if err != nil {
			return err
		}
		cases = append(cases, b.repeat("driver's pool", 20, from(alloc.From(pool))))
	}
	supplier, err := alloc.NewSupplier(b.dev, alloc.DeviceMemory)
	if err != nil {
		return err
	}
	return b.time("allocation", size, false, append(cases, b.repeat("cuMemAlloc", 1, from(alloc.From(supplier))))...)
}
