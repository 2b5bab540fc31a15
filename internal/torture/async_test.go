package torture

import (
	"bytes"
	"context"
	"io"
	"os"
	"slices"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/plain"
	"github.com/purecuda/purecuda/internal/testutil"
)

// copying is an operation that any copier can do. Its trial has no run: that is queue.
type copying struct {
	name   string
	traits trait
	setUp  func(*rig) (queue func(context.Context, async.Copier) error, check func() error)
}

type queueing = func(context.Context, async.Copier) error

func (r *rig) pipeline() *async.Pipeline { return own(r, "pipeline", must(async.NewPipeline(r.dev))) }

// operations returns the copy on a stream and on a pipeline.
func (c copying) operations() []operation {
	return []operation{
		{c.name, c.traits, func(r *rig) trial {
			queue, check := c.setUp(r)
			return trial{func(ctx context.Context) error { return queue(ctx, r.s) }, check}
		}},
		{c.name + " on a Pipeline", c.traits | once, func(r *rig) trial {
			queue, check := c.setUp(r)
			p, ready := r.pipeline(), must(async.Checkpoint(r.s))
			return trial{func(ctx context.Context) error {
				return inTurn(
					func() error { return async.After(ctx, p, ready) },
					func() error { return queue(ctx, p) },
					func() error { return p.WaitAll(ctx) })
			}, check}
		}},
	}
}

func (r *rig) holds(b buffer, want []float32) func() error {
	return func() error { return r.contains(b, want) }
}

func uploading(r *rig) (queueing, func() error) {
	b, x := r.zeros("buffer"), r.data()
	return func(ctx context.Context, c async.Copier) error { return async.Upload(ctx, c, b, x) }, r.holds(b, x)
}

func downloading(r *rig) (queueing, func() error) {
	b, x := r.filled("buffer")
	got := make([]float32, r.n)
	return func(ctx context.Context, c async.Copier) error { return async.Download(ctx, c, got, b) },
		func() error { return same(got, x) }
}

// atLeast gives a set-up data of at least so many bytes.
func atLeast[A, B any](bytes int, setUp func(*rig) (A, B)) func(*rig) (A, B) {
	return func(r *rig) (A, B) {
		defer func(n int) { r.n = n }(r.n)
		r.n = max(r.n, bytes/4)
		return setUp(r)
	}
}

// long is enough for several chunks and goroutines, and too much to bypass staging.
const long = 2<<20 + 4*side

// leftHalves is a Rect of the first half of each row, and what copying it to zeros gives.
func leftHalves(x []float32) (async.Rect, []float32) {
	want := slices.Clone(x)
	for row := range slices.Chunk(want, side) {
		clear(row[side/2:])
	}
	return async.Rect{Rows: len(x) / side, Cols: side / 2, DstStride: side, SrcStride: side}, want
}

// parts cuts something of length n into enough parts to need the scatter kernel,
// last first, so that they do not join up again.
func parts[T any](n int, cut func(low, high int) T) (all []T) {
	const count = 8
	for i := count; i > 0; i-- {
		all = append(all, cut((i-1)*n/count, i*n/count))
	}
	return all
}

func rowsOf(x []float32) [][]float32 {
	return parts(len(x), func(low, high int) []float32 { return x[low:high:high] })
}

func (r *rig) jagged(name string, x []float32) async.Jagged[float32] {
	return own(r, name, must(async.JaggedOf(background, r.s, rowsOf(x))))
}

func (r *rig) counted(name string) async.Counted[float32] {
	return own(r, name, must(async.MakeCounted[float32](r.s, r.n)))
}

func joined(x []float32) []float32 { return slices.Concat(rowsOf(x)...) }

var copies = []copying{
	{"Upload", 0, uploading},
	{"Upload of a long slice", slow, atLeast(long, uploading)},
	{"Download", 0, downloading},
	{"Download of a long slice", slow, atLeast(long, downloading)},
	{"Upload with PadZero", 0, func(r *rig) (queueing, func() error) {
		b, _ := r.filled("buffer")
		x := r.data()
		clear(x[r.n/2:])
		return func(ctx context.Context, c async.Copier) error {
			return async.Upload(ctx, c, b, x[:r.n/2], async.PadZero())
		}, r.holds(b, x)
	}},
	{"Copy", 0, func(r *rig) (queueing, func() error) {
		src, x := r.filled("source")
		dst := r.zeros("target")
		return func(ctx context.Context, c async.Copier) error { return async.Copy(ctx, c, dst, src) }, r.holds(dst, x)
	}},
	{"Copy to another GPU", twoGPUs, func(r *rig) (queueing, func() error) {
		src, x := r.filled("source")
		dst := own(r, "target", must(alloc.Make[float32](own(r, "far stream", must(r.peer.NewStream())), r.n)))
		return func(ctx context.Context, c async.Copier) error { return async.Copy(ctx, c, dst, src) }, r.holds(dst, x)
	}},
	{"Fill", 0, func(r *rig) (queueing, func() error) {
		b, pair := r.zeros("buffer"), [2]float32(r.data())
		pairs := must(alloc.View[[2]float32](b))
		return func(ctx context.Context, c async.Copier) error { return async.Fill(ctx, c, pairs, pair) },
			r.holds(b, slices.Repeat(pair[:], r.n/2))
	}},
	{"Upload2D", 0, func(r *rig) (queueing, func() error) {
		b, x := r.zeros("buffer"), r.data()
		rect, want := leftHalves(x)
		return func(ctx context.Context, c async.Copier) error { return async.Upload2D(ctx, c, b, x, rect) }, r.holds(b, want)
	}},
	{"Download2D", 0, func(r *rig) (queueing, func() error) {
		b, x := r.filled("buffer")
		rect, want := leftHalves(x)
		got := make([]float32, r.n)
		return func(ctx context.Context, c async.Copier) error { return async.Download2D(ctx, c, got, b, rect) },
			func() error { return same(got, want) }
	}},
	{"Copy2D", 0, func(r *rig) (queueing, func() error) {
		src, x := r.filled("source")
		dst := r.zeros("target")
		rect, want := leftHalves(x)
		return func(ctx context.Context, c async.Copier) error { return async.Copy2D(ctx, c, dst, src, rect) }, r.holds(dst, want)
	}},
	{"UploadBatch", 0, func(r *rig) (queueing, func() error) {
		b, x := r.zeros("buffer"), r.data()
		return func(ctx context.Context, c async.Copier) error {
			return async.UploadBatch(ctx, c, parts(r.n, b.Slice), rowsOf(x))
		}, r.holds(b, x)
	}},
	{"DownloadBatch", 0, func(r *rig) (queueing, func() error) {
		b, x := r.filled("buffer")
		got := make([]float32, r.n)
		return func(ctx context.Context, c async.Copier) error {
			return async.DownloadBatch(ctx, c, rowsOf(got), parts(r.n, b.Slice))
		}, func() error { return same(got, x) }
	}},
	{"CopyBatch", 0, func(r *rig) (queueing, func() error) {
		src, x := r.filled("source")
		dst := r.zeros("target")
		return func(ctx context.Context, c async.Copier) error {
			return async.CopyBatch(ctx, c, parts(r.n, dst.Slice), parts(r.n, src.Slice))
		}, r.holds(dst, x)
	}},
	{"Jagged.Upload, CopyFrom and Download", 0, func(r *rig) (queueing, func() error) {
		src, dst, x := r.jagged("source", r.data()), r.jagged("target", r.data()), r.data()
		var got [][]float32
		return func(ctx context.Context, c async.Copier) error {
			return inTurn(
				func() error { return src.Upload(ctx, c, rowsOf(x)) },
				func() error { return dst.CopyFrom(ctx, c, src) },
				func() error { return dst.Download(ctx, c, &got) })
		}, func() error { return same(slices.Concat(got...), joined(x)) }
	}},
	{"Counted.Upload, CopyFrom and Download", 0, func(r *rig) (queueing, func() error) {
		src, dst, x := r.counted("source"), r.counted("target"), r.data()[side:]
		var got []float32
		return func(ctx context.Context, c async.Copier) error {
			return inTurn(
				func() error { return src.Upload(ctx, c, x) },
				func() error { return dst.CopyFrom(ctx, c, src) },
				func() error { return dst.Download(ctx, c, &got) })
		}, func() error { return same(got, x) }
	}},
}

// withCursor is a run that calls fn with a new cursor on b.
func (r *rig) withCursor(b buffer, fn func(*async.Cursor) error) func(context.Context) error {
	return func(ctx context.Context) error {
		c, err := async.NewCursor(ctx, r.s, b)
		if err != nil {
			return err
		}
		return fn(c)
	}
}

func loadingFile(r *rig) (trial, struct{}) {
	x, file := r.data(), must(os.CreateTemp(r.dir, ""))
	must(file.Write(plain.Bytes(x)))
	ensure(file.Close())
	own(r, lent, removal(file.Name()))
	return r.newBuffer(x, func(ctx context.Context) (buffer, error) { return async.LoadFile[float32](ctx, r.s, file.Name()) }), struct{}{}
}

type removal string

func (name removal) Close() error { return os.Remove(string(name)) }

// mapping is the trial of a Map that doubles src, in more chunks than it has stages.
func (r *rig) mapping(dst, src []float32) trial {
	return trial{func(ctx context.Context) error {
		return async.Map(ctx, r.s, dst, src, func(c async.Chunk[float32, float32]) error {
			return inTurn(func() error { return async.Copy(ctx, r.s, c.Out, c.In) }, func() error { return r.double(r.s, c.Out) })
		}, async.Stages(2), async.ChunkLen(len(src)/3+1))
	}, func() error { return same(dst, doubled(src)) }}
}

var twoComponents = async.StreamConfig{Strategy: async.PerSlotAndComponent, Slots: 1, Components: []string{"in", "out"}}

// serve is a request that passes x through both components of a slot, to got.
func serve(ctx context.Context, set *async.StreamSet, b buffer, got, x []float32) error {
	slot, err := set.Acquire(ctx)
	if err != nil {
		return err
	}
	defer slot.Release()
	var in async.Copier
	var out *driver.Stream
	return inTurn(
		func() (err error) { in, err = slot.Copier("in"); return err },
		func() (err error) { out, err = slot.Stream("out"); return err },
		func() error { return async.Upload(ctx, in, b, x) },
		func() error { return slot.Order("in", "out") },
		func() error { return async.Download(ctx, out, got, b) },
		func() error { return slot.Wait(ctx) },
		func() error { return async.Fill(ctx, out, b, 0) }) // for the next holder to wait for
}

func asyncOperations() []operation {
	all := []operation{
		{"async.Preload", 0, func(r *rig) trial {
			return trial{run: func(context.Context) error { return async.Preload(r.dev) }}
		}},
		{"Upload on Blocking", 0, func(r *rig) trial {
			queue, check := uploading(r)
			return trial{func(ctx context.Context) error { return queue(ctx, async.Blocking(r.s)) }, check}
		}},
		{"Upload of many short slices", 0, func(r *rig) trial {
			b, x := r.zeros("buffer").Slice(0, few), r.data()[:few]
			return r.yields(b, x, func(ctx context.Context) (err error) {
				for at := 0; at < few && err == nil; at += 4 { // enough to be paced
					err = async.Upload(ctx, r.s, b.Slice(at, at+4), x[at:at+4])
				}
				return err
			})
		}},
		{"JaggedOf", 0, func(r *rig) trial {
			x := r.data()
			var j async.Jagged[float32]
			return trial{
				creating(r, &j, func(ctx context.Context) (async.Jagged[float32], error) { return async.JaggedOf(ctx, r.s, rowsOf(x)) }),
				func() error { return r.contains(j.Data(), joined(x)) },
			}
		}},
		{"MakeJagged", 0, func(r *rig) trial {
			var j async.Jagged[float32]
			return trial{creating(r, &j, func(ctx context.Context) (async.Jagged[float32], error) {
				return async.MakeJagged[float32](ctx, r.s, []int{side, r.n - side})
			}), func() error { return r.contains(j.Data(), make([]float32, r.n)) }}
		}},
		{"MakeCounted", 0, func(r *rig) trial {
			var c async.Counted[float32]
			return trial{
				creating(r, &c, func(context.Context) (async.Counted[float32], error) { return async.MakeCounted[float32](r.s, r.n) }),
				func() error { return r.contains(c.Data(), make([]float32, r.n)) },
			}
		}},
		{"Cursor.Write, Seek and Read", 0, func(r *rig) trial {
			b, x, got := r.zeros("buffer"), r.data(), make([]float32, r.n)
			return trial{r.withCursor(b, func(c *async.Cursor) error {
				return inTurn(
					func() error { return testutil.ErrOf(c.Write(plain.Bytes(x))) },
					func() error { return testutil.ErrOf(c.Seek(0, io.SeekStart)) },
					func() error { return testutil.ErrOf(c.Read(plain.Bytes(got))) })
			}), func() error { return same(got, x) }}
		}},
		{"Cursor.WriteAt and Cursor.ReadAt", 0, func(r *rig) trial {
			b, x, got := r.zeros("buffer"), r.data()[:side], make([]float32, side)
			return trial{r.withCursor(b, func(c *async.Cursor) error {
				return inTurn(
					func() error { return testutil.ErrOf(c.WriteAt(plain.Bytes(x), 4)) },
					func() error { return testutil.ErrOf(c.ReadAt(plain.Bytes(got), 4)) })
			}), func() error { return same(got, x) }}
		}},
		{"Cursor.ReadFrom", 0, func(r *rig) trial {
			b, x := r.zeros("buffer"), r.data()
			return r.yields(b, x, r.withCursor(b, func(c *async.Cursor) error { return testutil.ErrOf(c.ReadFrom(bytes.NewBuffer(plain.Bytes(x)))) }))
		}},
		{"Cursor.WriteTo", 0, func(r *rig) trial {
			b, x := r.filled("buffer")
			var got bytes.Buffer
			return trial{r.withCursor(b, func(c *async.Cursor) error {
				got.Reset()
				return testutil.ErrOf(c.WriteTo(&got))
			}), func() error { return same(plain.Elements[float32](got.Bytes()), x) }}
		}},
		{"LoadFile", slow, func(r *rig) trial {
			t, _ := atLeast(1<<20+4*side, loadingFile)(r)
			return t
		}},
		{"Checkpoint and Completion.Wait", 0, func(r *rig) trial {
			return trial{func(ctx context.Context) error {
				done, err := async.Checkpoint(r.s)
				if err != nil {
					return err
				}
				return done.Wait(ctx)
			}, flagged(r.s)}
		}},
		{"Completion.Done and Completion.Poll", 0, func(r *rig) trial {
			hasRun := flagged(r.s)
			c := must(async.Checkpoint(r.s))
			var done bool
			return trial{func(context.Context) (err error) {
				<-c.Done()
				done, err = c.Poll()
				return err
			}, func() error { return inTurn(func() error { return expect(done, "Poll disagrees with Done") }, hasRun) }}
		}},
		{"After", 0, func(r *rig) trial {
			b, x := r.filled("buffer")
			other, ready, got := r.stream("other stream"), must(async.Checkpoint(r.s)), make([]float32, r.n)
			return trial{func(ctx context.Context) error {
				return inTurn(func() error { return async.After(ctx, other, ready) }, func() error { return async.Download(ctx, other, got, b) })
			}, func() error { return same(got, x) }}
		}},
		{"After a completion of another GPU", twoGPUs, func(r *rig) trial {
			far := own(r, "far stream", must(r.peer.NewStream()))
			hasRun := flagged(far)
			ready := must(async.Checkpoint(far))
			return trial{func(ctx context.Context) error {
				return inTurn(func() error { return async.After(ctx, r.s, ready) }, func() error { return r.s.Wait(ctx) })
			}, hasRun}
		}},
		{"Slot.Release", 0, func(r *rig) trial {
			set := own(r, "stream set", must(async.NewStreamSet(r.dev, twoComponents)))
			slot := must(set.Acquire(background))
			return trial{func(ctx context.Context) error {
				slot.Release()
				next, err := set.Acquire(ctx)
				next.Release()
				return err
			}, flagged(must(slot.Stream("out")))}
		}},
		{"NewPipeline", 0, func(r *rig) trial {
			var p *async.Pipeline
			return trial{
				creating(r, &p, func(context.Context) (*async.Pipeline, error) { return async.NewPipeline(r.dev) }),
				func() error { return p.WaitAll(background) },
			}
		}},
		{"Pipeline.Commit and Pipeline.WaitGroup", once, func(r *rig) trial {
			b, x := r.filled("buffer")
			ensure(r.s.Wait(background))
			p, first, later := r.pipeline(), make([]float32, r.n), make([]float32, r.n)
			return trial{func(ctx context.Context) error {
				return inTurn(
					func() error { return async.Download(ctx, p, first, b) },
					func() error { return testutil.ErrOf(p.Commit()) },
					func() error { return async.Download(ctx, p, later, b) },
					func() error { return testutil.ErrOf(p.Commit()) },
					func() error { return p.WaitGroup(ctx, 1) })
			}, func() error { return same(first, x) }}
		}},
		{"Pipeline.Then", once, func(r *rig) trial {
			b, x, p := r.zeros("buffer"), r.data(), r.pipeline()
			return r.yields(b, doubled(x), func(ctx context.Context) error {
				var done *async.Completion
				return inTurn(
					func() error { return async.Upload(ctx, p, b, x) },
					func() (err error) { done, err = p.Then(r.s, func() error { return r.double(r.s, b) }); return err },
					func() error { return done.Wait(ctx) })
			})
		}},
		{"Map", 0, func(r *rig) trial { return r.mapping(make([]float32, r.n), r.data()) }},
		{"Map of pinned slices", slow, func(r *rig) trial {
			both := slices.Concat(r.data()[:few], make([]float32, 15*few))
			own(r, lent, must(alloc.Register(r.dev, both)))
			return r.mapping(both[few:2*few], both[:few])
		}},
		{"NewStreamSet", 0, func(r *rig) trial {
			b, x, got := r.zeros("buffer"), r.data(), make([]float32, r.n)
			var set *async.StreamSet
			return trial{
				creating(r, &set, func(context.Context) (*async.StreamSet, error) { return async.NewStreamSet(r.dev, twoComponents) }),
				func() error {
					return inTurn(func() error { return serve(background, set, b, got, x) }, func() error { return same(got, x) })
				},
			}
		}},
		{"StreamSet.Acquire and a Slot's methods", 0, func(r *rig) trial {
			b, x, got := r.zeros("buffer"), r.data(), make([]float32, r.n)
			set := own(r, "stream set", must(async.NewStreamSet(r.dev, twoComponents)))
			return trial{func(ctx context.Context) error {
				request := func() error { return serve(ctx, set, b, got, x) }
				return inTurn(request, request)
			}, func() error { return same(got, x) }}
		}},
	}
	for _, c := range copies {
		all = append(all, c.operations()...)
	}
	return all
}
