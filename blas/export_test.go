package blas

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
)

// SkipComputing makes the products of a simulated device do everything but reach the simulator.
func SkipComputing(dev *driver.Device) error {
	cache, err := planCaches.Get(bridge.CoreDevice(dev).ContextOwner())
	if err == nil {
		cache.multiplier = idleMultiplier{cache.multiplier}
	}
	return err
}

type (
	idleMultiplier struct{ calls.Multiplier }
	idlePlan       struct{ calls.Plan }
)

func (m idleMultiplier) Plan(p calls.Product) (calls.Plan, error) {
	plan, err := m.Multiplier.Plan(p)
	return idlePlan{plan}, err
}

func (idlePlan) Run(calls.Operands, cu.Stream) error { return nil }

// Plans returns how many plans a device's context keeps.
func Plans(dev *driver.Device) (int, error) {
	cache, err := planCaches.Get(bridge.CoreDevice(dev).ContextOwner())
	if err != nil {
		return 0, err
	}
	return len(cache.plans), nil
}
