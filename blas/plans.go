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

	mu    sync.RWMutex
	plans map[calls.Product]*plan
}

// A plan computes products of one shape.
type plan struct {
	calls.Plan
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
	cache.mu.RLock()
	p := cache.plans[*shape]
	cache.mu.RUnlock()
	if p != nil {
		return p, nil
	}
	return cache.add(d, *shape)
}

func (cache *planCache) add(d *core.Device, shape calls.Product) (*plan, error) {
	p := new(plan)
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
