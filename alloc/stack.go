package alloc

import (
	"errors"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
)

// StackConfig chooses the resources of a [Stack], and suits flags or a
// configuration file. The zero value caches device memory and pinned host memory.
type StackConfig struct {
	NoCache bool // take every block from the driver
	Debug   bool // put a [Debug] on top, and another under the cache
	Managed bool // use managed memory for both sides
}

// Stack is the resources of an application, built from a [StackConfig].
type Stack struct {
	Main Resource // for kernels: device memory, or managed
	Host Resource // for the CPU: pinned memory, or if managed, the same as Main

	towers []*tower
}

// tower is the layers over one supplier. Any but top may be missing.
type tower struct {
	top          Resource
	outer, inner *Debug
	cache        *Cache
}

// NewStack builds resources for the streams of dev. They take no memory until
// they are used. The caller closes the stack, or leaves that to the device.
func NewStack(dev *driver.Device, config StackConfig) (*Stack, error) {
	kinds := []Kind{DeviceMemory, PinnedMemory}
	if config.Managed {
		kinds = []Kind{ManagedMemory}
	}
	s := new(Stack)
	for _, kind := range kinds {
		t, err := newTower(dev, kind, config)
		if err != nil {
			return nil, core.Wrap("create resource stack", err) // the device is closed, and its caches with it
		}
		s.towers = append(s.towers, t)
	}
	s.Main, s.Host = s.towers[0].top, s.towers[len(s.towers)-1].top
	return s, nil
}

func newTower(dev *driver.Device, kind Kind, config StackConfig) (t *tower, err error) {
	t = new(tower)
	if t.top, err = NewSupplier(dev, kind); err != nil {
		return nil, err
	}
	watch := func() *Debug {
		if !config.Debug {
			return nil
		}
		d := watching(t.top)
		t.top = d
		return d
	}
	if !config.NoCache {
		t.inner = watch()
		if t.cache, err = NewCache(dev, t.top); err != nil {
			return nil, err
		}
		t.top = t.cache
	}
	t.outer = watch()
	return t, nil
}

// Trim is [Cache.Trim] for the stack's caches.
func (s *Stack) Trim() error {
	if s == nil {
		return core.Wrap("trim resource stack", errNoResource)
	}
	var errs []error
	for _, t := range s.towers {
		if t.cache != nil {
			errs = append(errs, t.cache.Trim())
		}
	}
	return errors.Join(errs...)
}

// Close is [Cache.Close] for the stack's caches. With StackConfig.Debug, it also
// returns every mistake met, and the blocks that are still live as leaks.
func (s *Stack) Close() error {
	if s == nil {
		return core.Wrap("close resource stack", errNoResource)
	}
	var errs []error
	for _, t := range s.towers {
		if t.cache != nil {
			errs = append(errs, t.cache.Close())
		}
		if t.outer == nil {
			continue
		}
		leaks := t.outer.Leaks()
		if t.inner != nil {
			errs = append(errs, t.inner.Err())
			if leaks == nil { // else the cache is right to keep segments
				leaks = t.inner.Leaks()
			}
		}
		errs = append(errs, t.outer.Err(), leaks)
	}
	return errors.Join(errs...)
}
