package torture

import (
	"context"
	"math"
	"slices"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/fit"
)

// few is the length of memory that the CPU reaches, which is scarce or slow to get.
const few = side * side

// newBuffer is the trial of making a buffer that holds want.
func (r *rig) newBuffer(want []float32, create func(context.Context) (buffer, error)) trial {
	var b buffer
	return trial{creating(r, &b, create), func() error { return r.contains(b, want) }}
}

func (r *rig) supplier(kind alloc.Kind) alloc.Resource { return must(alloc.NewSupplier(r.dev, kind)) }

func (r *rig) cache(kind alloc.Kind) *alloc.Cache {
	return own(r, "cache", must(alloc.NewCache(r.dev, r.supplier(kind))))
}

func (r *rig) pool() *alloc.Pool { return own(r, "pool", must(alloc.NewPool(r.dev, math.MaxInt64))) }

func (r *rig) stack(config alloc.StackConfig) *alloc.Stack {
	// With Debug, closing the stack first reports the trial's buffers as leaks.
	return own(r, lent, must(alloc.NewStack(r.dev, config)))
}

// budget returns one that has room for a single buffer of few elements.
func (r *rig) budget() *alloc.Budget {
	return must(alloc.NewBudget(must(alloc.DefaultCache(r.dev)), 4*few))
}

// spent leaves freed memory in a resource, with work on r.s still using it.
func (r *rig) spent(from alloc.Resource) {
	b := must(alloc.Make[float32](r.s, few, alloc.From(from)))
	ensure(r.double(r.s, b))
	ensure(b.Close())
}

// source is a way to get a buffer of zeros.
type source struct {
	name   string
	traits trait
	open   func(*rig) func() (buffer, error)
}

func resource(name string, traits trait, of func(*rig) alloc.Resource) source {
	return source{"Make from " + name, traits, func(r *rig) func() (buffer, error) {
		from := of(r)
		return func() (buffer, error) { return alloc.Make[float32](r.s, few, alloc.From(from)) }
	}}
}

func dedicated(name string, kind alloc.Kind, options ...alloc.Option) source {
	return source{"New of " + kind.String() + " memory" + name, slow, func(r *rig) func() (buffer, error) {
		return func() (buffer, error) { return alloc.New[float32](r.dev, kind, few, options...) }
	}}
}

var sources = slices.Concat(sharedSources, []source{
	{"Make", 0, func(r *rig) func() (buffer, error) {
		return func() (buffer, error) { return alloc.Make[float32](r.s, few) }
	}},
	resource("a Supplier of device memory", slow, func(r *rig) alloc.Resource { return r.supplier(alloc.DeviceMemory) }),
	resource("a Supplier of pinned memory", slow, func(r *rig) alloc.Resource { return r.supplier(alloc.PinnedMemory) }),
	resource("a Supplier of managed memory", slow, func(r *rig) alloc.Resource { return r.supplier(alloc.ManagedMemory) }),
	resource("a Cache of pinned memory", slow, func(r *rig) alloc.Resource { return r.cache(alloc.PinnedMemory) }),
	resource("a Pool", slow, func(r *rig) alloc.Resource { return r.pool() }),
	resource("a Cache of a Pool", slow, func(r *rig) alloc.Resource { return own(r, "cache", must(alloc.NewCache(r.dev, r.pool()))) }),
	resource("a Limit of a Meter", 0, func(r *rig) alloc.Resource {
		return must(alloc.NewLimit(must(alloc.NewMeter(must(alloc.DefaultCache(r.dev)))), 4*few))
	}),
	resource("a Budget", 0, func(r *rig) alloc.Resource { return r.budget() }),
	resource("a Stack with Debug", slow, func(r *rig) alloc.Resource { return r.stack(alloc.StackConfig{Debug: true}).Main }),
	dedicated("", alloc.DeviceMemory),
	dedicated("", alloc.PinnedMemory, alloc.SameAddress()),
	dedicated("", alloc.ManagedMemory),
	{"New with Peers", twoGPUs, func(r *rig) func() (buffer, error) {
		return func() (buffer, error) { return alloc.New[float32](r.dev, alloc.DeviceMemory, few, alloc.Peers(r.peer)) }
	}},
	{"Register", slow, func(r *rig) func() (buffer, error) {
		memory := make([]float32, 16*few) // large enough to have its pages to itself
		return func() (buffer, error) { return alloc.Register(r.dev, memory[:few]) }
	}},
	{"Borrow", 0, func(r *rig) func() (buffer, error) {
		lender := own(r, lent, must(alloc.Make[float32](r.s, few)))
		ensure(r.s.Use(lender))
		return func() (buffer, error) { return alloc.Borrow[float32](r.dev, lender.Addr(), few) }
	}},
})

// operations returns those of getting the buffer, and of closing it while it is in use.
func (from source) operations() []operation {
	return []operation{
		{from.name, from.traits, func(r *rig) trial {
			create := from.open(r)
			return r.newBuffer(make([]float32, few), func(context.Context) (buffer, error) { return create() })
		}},
		{"Buffer.Close after " + from.name, from.traits | once, func(r *rig) trial {
			b, x := own(r, "buffer", must(from.open(r)())), r.data()[:few]
			dst := r.zeros("target").Slice(0, few)
			ensure(async.Upload(background, r.s, b, x))
			ensure(async.Copy(background, r.s, dst, b))
			return r.yields(dst, x, func(context.Context) error { return b.Close() })
		}},
	}
}

type cachingResource interface {
	alloc.Resource
	Stats() alloc.Stats
}

// emptying is the trial of having a resource give back the memory that it keeps.
func (r *rig) emptying(k cachingResource, empty func() error) trial {
	r.spent(k)
	return trial{func(context.Context) error { return empty() }, func() error {
		stats := k.Stats()
		return expect(stats.Live == 0 && stats.Cached == 0, "the figures are %+v", stats)
	}}
}

func (r *rig) managed() (buffer, []float32) {
	b, x := own(r, "buffer", must(alloc.New[float32](r.dev, alloc.ManagedMemory, few))), r.data()[:few]
	ensure(async.Upload(background, r.s, b, x))
	return b, x
}

func allocOperations() []operation {
	all := slices.Concat(sharingOperations, []operation{
		{"Make of a large buffer", slow, func(r *rig) trial {
			cache := r.cache(alloc.DeviceMemory)
			var b buffer
			return trial{creating(r, &b, func(context.Context) (buffer, error) {
				return alloc.Make[float32](r.s, fit.Large/4+few, alloc.From(cache), alloc.Uninitialized())
			}), func() error {
				end, x := b.Slice(b.Len()-few, b.Len()), r.data()[:few]
				return inTurn(func() error { return async.Upload(background, r.s, end, x) }, func() error { return r.contains(end, x) })
			}}
		}},
		{"Make that has to reclaim", slow, func(r *rig) trial {
			cache := own(r, "cache", must(alloc.NewCache(r.dev, must(alloc.NewLimit(r.supplier(alloc.PinnedMemory), 4*few)))))
			r.spent(cache)
			return r.newBuffer(make([]float32, few), func(context.Context) (buffer, error) {
				return alloc.Make[float32](r.s, few, alloc.From(cache))
			})
		}},
		{"MakeContext", 0, func(r *rig) trial {
			return r.newBuffer(make([]float32, r.n), func(ctx context.Context) (buffer, error) { return alloc.MakeContext[float32](ctx, r.s, r.n) })
		}},
		{"MakeContext that waits for a Budget", 0, func(r *rig) trial {
			budget := r.budget()
			r.spent(budget)
			return r.newBuffer(make([]float32, few), func(ctx context.Context) (buffer, error) {
				return alloc.MakeContext[float32](ctx, r.s, few, alloc.From(budget))
			})
		}},
		{"Cache.Trim", slow, func(r *rig) trial {
			c := r.cache(alloc.DeviceMemory)
			return r.emptying(c, c.Trim)
		}},
		{"Cache.Close", slow | once, func(r *rig) trial {
			c := r.cache(alloc.DeviceMemory)
			return r.emptying(c, c.Close)
		}},
		{"NewPool", slow, func(r *rig) trial {
			var p *alloc.Pool
			return trial{run: creating(r, &p, func(context.Context) (*alloc.Pool, error) { return alloc.NewPool(r.dev, 0) })}
		}},
		{"Pool.Trim", slow, func(r *rig) trial {
			p := r.pool()
			r.spent(p)
			return trial{run: func(context.Context) error { return p.Trim() }}
		}},
		{"Pool.Close", slow | once, func(r *rig) trial {
			p := r.pool()
			return r.emptying(p, p.Close)
		}},
		{"Stack.Trim and Stack.Close", slow | once, func(r *rig) trial {
			s := r.stack(alloc.StackConfig{})
			r.spent(s.Main)
			r.spent(s.Host)
			return trial{run: func(context.Context) error { return inTurn(s.Trim, s.Close) }}
		}},
		{"Fence.Wait", 0, func(r *rig) trial {
			hasRun := flagged(r.s)
			fence := alloc.FenceOn(r.s)
			// After a fault a fence is done, though the work is not.
			return trial{fence.Wait, func() error { return inTurn(r.dev.Health, hasRun) }}
		}},
		{"Buffer.Prefetch", slow, func(r *rig) trial {
			b, x := r.managed()
			return r.yields(b, x, func(context.Context) error { return b.Prefetch(r.s, alloc.OnHost()) })
		}},
		{"Buffer.Advise and Buffer.Unadvise", slow, func(r *rig) trial {
			b, x := r.managed()
			advice := alloc.PreferredAt(alloc.OnGPU(r.dev))
			return r.yields(b, x, func(context.Context) error {
				return inTurn(func() error { return b.Advise(advice) }, func() error { return b.Unadvise(advice) })
			})
		}},
	})
	for _, from := range sources {
		all = append(all, from.operations()...)
	}
	return all
}

func trimDefaultCache(dev *driver.Device) error {
	cache, err := alloc.DefaultCache(dev)
	if err != nil {
		return err
	}
	return cache.Trim()
}
