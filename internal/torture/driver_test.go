package torture

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/codeimage/sample"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/gputest"
)

// asking is the trial of a question, whose answer has to be plausible.
func asking[T any](ask func() (T, error), plausible func(T) bool) trial {
	var answer T
	return trial{
		func(context.Context) (err error) {
			answer, err = ask()
			return err
		},
		func() error { return expect(plausible(answer), "the answer is %v", answer) },
	}
}

func positive[T int | int64](n T) bool { return n > 0 }

// works checks that s runs what is queued on it.
func (r *rig) works(s *driver.Stream) error {
	b, err := alloc.Make[float32](s, side)
	if err != nil {
		return err
	}
	defer b.Close()
	x, got := r.data()[:side], make([]float32, side)
	return inTurn(
		func() error { return async.Upload(background, s, b, x) },
		func() error { return r.double(s, b) },
		func() error { return async.Download(background, s, got, b) },
		func() error { return same(got, doubled(x)) })
}

// flagged queues a host function on s, and returns the check that it has run.
func flagged(s *driver.Stream) (hasRun func() error) {
	var ran atomic.Bool
	ensure(s.LaunchFunc(func() { ran.Store(true) }))
	return func() error { return expect(ran.Load(), "the wait ended before the work") }
}

func (r *rig) event(name string, options ...driver.EventOption) *driver.Event {
	return own(r, name, must(r.dev.NewEvent(options...)))
}

func (r *rig) module() *driver.Module { return own(r, "module", must(r.dev.LoadModule(gputest.PTX))) }

func (r *rig) stream(name string) *driver.Stream { return own(r, name, must(r.dev.NewStream())) }

func (r *rig) newEvent(create func() (*driver.Event, error)) trial {
	var e *driver.Event
	return trial{creating(r, &e, func(context.Context) (*driver.Event, error) { return create() }), func() error {
		return inTurn(func() error { return r.s.Record(e) }, func() error { return e.Wait(background) })
	}}
}

func (r *rig) newStream(create func() (*driver.Stream, error)) trial {
	var s *driver.Stream
	return trial{creating(r, &s, func(context.Context) (*driver.Stream, error) { return create() }), func() error { return r.works(s) }}
}

// closing is the trial of closing h while r.s is doubling a buffer, which has to
// come out right. use queues that work.
func (r *rig) closing(close func() error, use func(buffer) error) trial { //nolint:revive // it stands for the method
	b, x := r.filled("buffer")
	ensure(use(b))
	return r.yields(b, doubled(x), func(context.Context) error { return close() })
}

var driverOperations = []operation{
	{"Open and Device.Close", slow, func(r *rig) trial {
		return trial{run: func(context.Context) error {
			table, _ := gputest.Calls(r.dev)
			opened, err := core.Open(table, 0)
			if err != nil {
				return err
			}
			other := bridge.PublicDevice(opened)
			s, err := other.NewStream()
			if err == nil {
				_, err = alloc.Make[float32](s, r.n) // both are left to the device
			}
			if closeErr := other.Close(); err == nil {
				err = closeErr
			}
			return err
		}}
	}},
	{"Device.Info", 0, func(r *rig) trial {
		return asking(r.dev.Info, func(i driver.Info) bool {
			return i.Name != "" && i.Memory > 0 && i.Multiprocessors > 0 && i.Capability.Major > 0 && i.UUID != driver.UUID{}
		})
	}},
	{"Info.Attribute", 0, func(r *rig) trial {
		info := must(r.dev.Info())
		return asking(func() (int, error) { return info.Attribute(cu.DeviceAttributeWarpSize) }, func(n int) bool { return n == 32 })
	}},
	{"Info.CanAccessPeer", twoGPUs, func(r *rig) trial {
		info, peer := must(r.dev.Info()), must(r.peer.Info())
		return asking(func() (bool, error) { return info.CanAccessPeer(peer) }, func(can bool) bool { return can })
	}},
	{"Device.EnablePeerAccess", twoGPUs, func(r *rig) trial {
		far := own(r, "far buffer", must(alloc.New[float32](r.peer, alloc.DeviceMemory, r.n)))
		return trial{func(context.Context) error { return r.dev.EnablePeerAccess(r.peer) }, func() error {
			return inTurn(func() error { return r.double(r.s, far) }, func() error { return waitForQueued(r.s) })
		}}
	}},
	{"Device.MemoryInfo", 0, func(r *rig) trial {
		return asking(func() (int64, error) {
			_, total, err := r.dev.MemoryInfo()
			return total, err
		}, positive)
	}},
	{"Device.Health", 0, func(r *rig) trial {
		return trial{run: func(context.Context) error { return r.dev.Health() }}
	}},
	{"Device.Do", 0, func(r *rig) trial {
		return asking(func() (calls int, err error) {
			err = r.dev.Do(func() error {
				calls++
				return nil
			})
			return calls, err
		}, func(calls int) bool { return calls == 1 })
	}},
	{"Device.Priorities", 0, func(r *rig) trial {
		return asking(func() (int, error) {
			least, greatest, err := r.dev.Priorities()
			return least - greatest, err
		}, positive)
	}},
	{"Device.NewStream with Priority", 0, func(r *rig) trial {
		return r.newStream(func() (*driver.Stream, error) { return r.dev.NewStream(driver.Priority(-1)) })
	}},
	{"Device.BorrowStream", 0, func(r *rig) trial {
		lender := must(r.dev.NewStream())
		handle := lender.Raw()
		own(r, lent, lender)
		return r.newStream(func() (*driver.Stream, error) { return r.dev.BorrowStream(handle) })
	}},
	{"Stream.Wait", 0, func(r *rig) trial { return trial{r.s.Wait, flagged(r.s)} }},
	{"Stream.Use", 0, func(r *rig) trial {
		b, x := r.filled("buffer")
		other := r.stream("other stream")
		other.Raw()
		return r.yields(b, x, func(context.Context) error { return other.Use(b) })
	}},
	{"Stream.Do", 0, func(r *rig) trial {
		b, other := r.zeros("buffer"), r.stream("other stream")
		return asking(func() (handle cu.Stream, err error) {
			err = other.Do(func(h cu.Stream) error {
				handle = h
				return nil
			}, b)
			return handle, err
		}, func(handle cu.Stream) bool { return handle != 0 })
	}},
	{"Stream.Close", once, func(r *rig) trial {
		return r.closing(r.s.Close, func(b buffer) error { return r.double(r.s, b) })
	}},
	{"Stream.Launch", 0, func(r *rig) trial {
		b, x := r.filled("buffer")
		return r.yields(b, doubled(x), func(context.Context) error { return r.double(r.s, b) })
	}},
	{"Stream.Launch with a new buffer of another stream", 0, func(r *rig) trial {
		b := own(r, "buffer", must(alloc.Make[float32](r.stream("home stream"), r.n)))
		return r.yields(b, make([]float32, r.n), func(context.Context) error { return r.double(r.s, b) })
	}},
	{"Stream.Launch with much shared memory", slow, func(r *rig) trial {
		b, x := r.filled("buffer")
		k, config := must(r.module().Kernel("scale")), driver.Cover(r.n, 256)
		config.SharedMemory = 64 << 10
		return r.yields(b, doubled(x), func(context.Context) error { return r.s.Launch(k, config, b, float32(2), int64(r.n)) })
	}},
	{"Stream.LaunchFunc", 0, func(r *rig) trial {
		var calls atomic.Int32
		return trial{func(context.Context) error { return r.s.LaunchFunc(func() { calls.Add(1) }) }, func() error {
			return inTurn(func() error { return waitForQueued(r.s) }, func() error { return expect(calls.Load() == 1, "%d calls", calls.Load()) })
		}}
	}},
	{"Device.NewEvent", 0, func(r *rig) trial {
		return r.newEvent(func() (*driver.Event, error) { return r.dev.NewEvent(driver.Timing()) })
	}},
	{"Stream.Record and Stream.WaitEvent", 0, func(r *rig) trial {
		b, x := r.filled("buffer")
		e, other, got := r.event("event"), r.stream("other stream"), make([]float32, r.n)
		return trial{func(ctx context.Context) error {
			return inTurn(
				func() error { return r.s.Record(e) },
				func() error { return other.WaitEvent(e) },
				func() error { return async.Download(ctx, other, got, b) })
		}, func() error { return same(got, x) }}
	}},
	{"Event.Wait", 0, func(r *rig) trial {
		e, hasRun := r.event("event"), flagged(r.s)
		ensure(r.s.Record(e))
		return trial{e.Wait, hasRun}
	}},
	{"Event.Poll", 0, func(r *rig) trial {
		e := r.event("event")
		ensure(r.s.Record(e))
		ensure(r.s.Wait(background))
		return asking(e.Poll, func(done bool) bool { return done })
	}},
	{"Event.Since", 0, func(r *rig) trial {
		start, end := r.event("start", driver.Timing()), r.event("end", driver.Timing())
		ensure(r.s.Record(start))
		ensure(r.s.Record(end))
		ensure(r.s.Wait(background))
		return asking(func() (time.Duration, error) { return end.Since(start) }, func(d time.Duration) bool { return d >= 0 })
	}},
	{"Event.Close", once, func(r *rig) trial {
		e, other := r.event("event"), r.stream("other stream")
		return r.closing(e.Close, func(b buffer) error {
			return inTurn(
				func() error { return r.s.Record(e) },
				func() error { return other.WaitEvent(e) },
				func() error { return r.double(r.s, b) })
		})
	}},
	{"Device.LoadModule", slow, func(r *rig) trial {
		var m *driver.Module
		return trial{creating(r, &m, func(context.Context) (*driver.Module, error) { return r.dev.LoadModule(gputest.PTX) }), func() error {
			_, err := m.Kernel("empty")
			return err
		}}
	}},
	{"Device.LinkModule and Module.KernelNames", slow, func(r *rig) trial {
		return asking(func() ([]string, error) {
			m, err := r.dev.LinkModule([][]byte{sample.File("caller.ptx"), sample.File("callee.ptx")})
			if err != nil {
				return nil, err
			}
			return own(r, "result", m).KernelNames()
		}, func(names []string) bool { return slices.Equal(names, []string{"caller"}) })
	}},
	{"Module.Kernel", slow, func(r *rig) trial {
		m := r.module()
		b, x := r.filled("buffer")
		return r.yields(b, doubled(x), func(context.Context) error {
			k, err := m.Kernel("scale")
			if err != nil {
				return err
			}
			return r.s.Launch(k, driver.Cover(r.n, 256), b, float32(2), int64(r.n))
		})
	}},
	{"Module.Global and View", slow, func(r *rig) trial {
		m := r.module()
		var counter buffer
		return trial{func(context.Context) error {
			g, err := m.Global("counter")
			if err == nil {
				counter, err = alloc.View[float32](g)
			}
			return err
		}, func() error { return r.contains(counter, []float32{0}) }}
	}},
	{"Module.Close", slow | once, func(r *rig) trial {
		m := r.module()
		return r.closing(m.Close, func(b buffer) error {
			return r.s.Launch(must(m.Kernel("scale")), driver.Cover(r.n, 256), b, float32(2), int64(r.n))
		})
	}},
	{"Kernel.Attribute", slow, func(r *rig) trial {
		k := must(r.module().Kernel("scale"))
		return asking(func() (int, error) { return k.Attribute(cu.FuncAttributeMaxThreadsPerBlock) }, positive)
	}},
	{"Kernel.Occupancy", slow, func(r *rig) trial {
		k := must(r.module().Kernel("scale"))
		return asking(func() (driver.Occupancy, error) { return k.Occupancy(0, 64<<10) }, func(o driver.Occupancy) bool { return o.Blocks > 0 })
	}},
	{"Device.Capture", 0, func(r *rig) trial {
		src, x := r.filled("source")
		dst := r.zeros("target")
		var g *driver.Graph
		return trial{creating(r, &g, func(ctx context.Context) (*driver.Graph, error) { return r.capture(ctx, dst, src) }), func() error {
			return inTurn(func() error { return r.s.LaunchGraph(g) }, func() error { return r.contains(dst, doubled(x)) })
		}}
	}},
	{"Stream.LaunchGraph", 0, func(r *rig) trial {
		src, x := r.filled("source")
		dst := r.zeros("target")
		g := own(r, "graph", must(r.capture(background, dst, src)))
		return r.yields(dst, doubled(x), func(context.Context) error { return r.s.LaunchGraph(g) })
	}},
	{"Stream.Fork and Join", 0, func(r *rig) trial {
		src, x := r.filled("source")
		dst := r.zeros("target")
		return r.yields(dst, doubled(x), func(ctx context.Context) error { return r.doubleOnBranch(ctx, r.s, dst, src) })
	}},
	{"Device.Capture with branches and updatable work", 0, func(r *rig) trial {
		src, x := r.filled("source")
		dst := r.zeros("target")
		var g *driver.Graph
		return trial{creating(r, &g, func(ctx context.Context) (*driver.Graph, error) { return r.captureUpdatable(ctx, &dst, src) }), func() error {
			return inTurn(func() error { return r.s.LaunchGraph(g) }, func() error { return r.contains(dst, doubled(doubled(x))) })
		}}
	}},
	{"Device.Capture of a graph and of temporaries", 0, func(r *rig) trial {
		src, x := r.filled("source")
		middle, dst := r.zeros("middle"), r.zeros("target")
		inner := own(r, "graph", must(r.capture(background, middle, src)))
		var g *driver.Graph
		return trial{creating(r, &g, func(ctx context.Context) (*driver.Graph, error) {
			return r.dev.Capture(func(s *driver.Stream) error {
				return inTurn(
					func() error { return s.LaunchGraph(inner) },
					func() error { return r.doubleInScratch(ctx, s, dst, middle, alloc.Temporary()) },
					func() error { return r.doubleInScratch(ctx, s, dst, dst, alloc.Temporary()) })
			})
		}), func() error {
			return inTurn(func() error { return r.s.LaunchGraph(g) }, func() error { return r.contains(dst, doubled(doubled(doubled(x)))) })
		}}
	}},
	{"Graph.DOT", 0, func(r *rig) trial {
		g := own(r, "graph", must(r.capture(background, r.zeros("target"), r.zeros("source"))))
		return asking(g.DOT, func(dot string) bool { return strings.Contains(dot, "scale") })
	}},
	{"Graph.Update", 0, func(r *rig) trial {
		src, x := r.filled("source")
		dst := r.zeros("first target")
		g := own(r, "graph", must(r.captureUpdatable(background, &dst, src)))
		dst = r.zeros("target")
		return r.yields(dst, doubled(doubled(x)), func(context.Context) error {
			return inTurn(g.Update, func() error { return r.s.LaunchGraph(g) })
		})
	}},
	{"Graph.Close", once, func(r *rig) trial {
		src, x := r.filled("source")
		dst := r.zeros("target")
		g := own(r, "graph", must(r.capture(background, dst, src)))
		ensure(r.s.LaunchGraph(g))
		return r.yields(dst, doubled(x), func(context.Context) error { return g.Close() })
	}},
}

// lent names a handle that, by the documented rules, must outlive the operation.
const lent = "lent"

// doubleOnBranch queues dst = 2 × src, by way of a stream that it forks from s.
func (r *rig) doubleOnBranch(ctx context.Context, s *driver.Stream, dst, src buffer) error {
	branch, err := s.Fork()
	if err != nil {
		return err
	}
	defer branch.Close()
	return inTurn(
		func() error { return async.Copy(ctx, branch, dst, src) },
		func() error { return s.Join(branch) },
		func() error { return r.double(s, dst) })
}

// captureUpdatable records *dst = 4 × src, with updatable work of both kinds.
func (r *rig) captureUpdatable(ctx context.Context, dst *buffer, src buffer) (*driver.Graph, error) {
	ctx = context.WithoutCancel(ctx) // updates come later
	return r.dev.Capture(func(s *driver.Stream) error {
		if err := s.Updatable(func(s *driver.Stream) error { return r.doubleOnBranch(ctx, s, *dst, src) }); err != nil {
			return err
		}
		return s.Updatable(func(s *driver.Stream) error { return r.double(s, *dst) })
	})
}

// capture records dst = 2 × src, by way of a buffer that only the graph keeps.
func (r *rig) capture(ctx context.Context, dst, src buffer) (*driver.Graph, error) {
	return r.dev.Capture(func(s *driver.Stream) error { return r.doubleInScratch(ctx, s, dst, src) })
}

// doubleInScratch queues dst = 2 × src, by way of a buffer that it makes and closes.
func (r *rig) doubleInScratch(ctx context.Context, s *driver.Stream, dst, src buffer, options ...alloc.MakeOption) error {
	scratch, err := alloc.Make[float32](s, r.n, options...)
	if err != nil {
		return err
	}
	defer scratch.Close()
	return inTurn(
		func() error { return async.Copy(ctx, s, scratch, src) },
		func() error { return r.double(s, scratch) },
		func() error { return s.LaunchFunc(func() {}) },
		func() error { return async.Copy(ctx, s, dst, scratch) })
}
