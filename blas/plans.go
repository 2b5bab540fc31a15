package blas

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/gate"
	"github.com/purecuda/purecuda/internal/libcublas"
)

// maxPlans bounds the plans that a context keeps, for a program whose shapes keep changing.
const maxPlans = 4096

// planCache is a context's multiplier, and the plans that it has made.
type planCache struct {
	multiplier calls.Multiplier

	// recent has plans at the index of their shape. Finding one there takes no lock, and is
	// quicker than hashing a whole shape.
	recent [256]atomic.Pointer[plan]

	mu    sync.RWMutex
	plans map[calls.Product]*plan
}

// A plan computes products of one shape.
type plan struct {
	calls.Plan
	shape  calls.Product
	hasRun atomic.Bool
}

// run queues a product. The first run may load kernels, which stalls other calls of the driver.
func (p *plan) run(t calls.Table, operands calls.Operands, s cu.Stream) error {
	first := !p.hasRun.Load()
	err := gate.Call(t, first, func() error { return p.Run(operands, s) })
	if first && err == nil {
		p.hasRun.Store(true)
	}
	return err
}

// simulator is a call table that has its own form of cuBLAS.
type simulator interface {
	Multiplier(cu.Context) calls.Multiplier
}

var planCaches = core.NewPerDevice(func(owner *core.Device) (*planCache, error) {
	cache := &planCache{plans: map[calls.Product]*plan{}}
	return cache, owner.Call("start cuBLAS", func(t calls.Table, c cu.Context) (err error) {
		if sim, ok := gate.Unwrap(t).(simulator); ok {
			cache.multiplier = sim.Multiplier(c)
		} else {
			err = gate.Call(t, true, func() (err error) {
				cache.multiplier, err = libcublas.Open(gate.Unwrap(t), c)
				return err
			})
		}
		if err != nil {
			return err
		}
		owner.OnClose(core.Suppliers, func() error { return gate.Call(t, true, cache.multiplier.Close) })
		return nil
	})
})

// planFor returns the plan for a shape in d's context, and makes it on first use.
func planFor(d *core.Device, shape *calls.Product) (*plan, error) {
	cache, err := planCaches.Get(d.ContextOwner())
	if err != nil {
		return nil, err
	}
	recent := &cache.recent[indexOf(shape)]
	if p := recent.Load(); p != nil && p.shape == *shape {
		return p, nil
	}
	cache.mu.RLock()
	p := cache.plans[*shape]
	cache.mu.RUnlock()
	if p == nil {
		if p, err = cache.add(d, *shape); err != nil {
			return nil, err
		}
	}
	recent.Store(p)
	return p, nil
}

// indexOf hashes the parts of a shape that most often differ.
func indexOf(shape *calls.Product) uint8 {
	const golden = 0x9e3779b97f4a7c15
	h := uint64(shape.M) * golden
	h = (h + uint64(shape.N)) * golden
	h = (h + uint64(shape.K)) * golden
	h = (h + uint64(shape.Batch)<<16 + uint64(shape.In)<<8 + uint64(shape.Activation)) * golden
	return uint8(h >> 56)
}

func (cache *planCache) add(d *core.Device, shape calls.Product) (*plan, error) {
	p := &plan{shape: shape}
	// Call keeps the device, and so the multiplier, from being closed meanwhile.
	err := d.Call("plan a product", func(t calls.Table, _ cu.Context) error {
		err := gate.Call(t, true, func() (err error) {
			p.Plan, err = cache.multiplier.Plan(shape)
			return err
		})
		if errors.Is(err, errors.ErrUnsupported) {
			return fmt.Errorf("no kernel multiplies %d×%d by %d×%d of %v into %v, with these strides and options, on this GPU: %w",
				shape.M, shape.K, shape.K, shape.N, shape.In, shape.Out, err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	cache.mu.Lock()
	defer cache.mu.Unlock()
	for old := range cache.plans { // the order of a map makes this a random choice
		if len(cache.plans) < maxPlans {
			break
		}
		delete(cache.plans, old)
	}
	cache.plans[shape] = p
	return p, nil
}
