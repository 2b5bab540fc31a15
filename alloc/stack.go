package alloc

import (
	"errors"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// StackConfig chooses the resources of a [Stack], and suits flags or a
// configuration file. The zero value caches device memory and pinned host memory.
//
// It has no bound on memory, because a server may want one for each tenant or kind of
// request. Put each [Budget] over Stack.Main.
type StackConfig struct {
	NoCache bool // take every block from the driver
	Debug   bool // put a [Debug] on top, and another under the cache
	Managed bool // use managed memory for both sides
}

// Stack is the resources of an application, built from a [StackConfig].
type Stack struct {
	Main Resource // for kernels: device memory, or managed
	Host Resource // for the CPU: pinned memory, or if managed, the same as Main

	kinds []*layers // one for each kind of memory
}

// layers is the resources over one supplier. All but top may be nil.
type layers struct {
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
		l, err := newLayers(dev, kind, config)
		if err != nil {
			return nil, cudaerr.Wrap("create resource stack", err) // the device is closed, and its caches with it
		}
		s.kinds = append(s.kinds, l)
	}
	s.Main, s.Host = s.kinds[0].top, s.kinds[len(s.kinds)-1].top
	return s, nil
}

func newLayers(dev *driver.Device, kind Kind, config StackConfig) (l *layers, err error) {
	l = new(layers)
	if l.top, err = NewSupplier(dev, kind); err != nil {
		return nil, err
	}
	addDebug := func() *Debug {
		if !config.Debug {
			return nil
		}
		d := newDebug(l.top)
		l.top = d
		return d
	}
	if !config.NoCache {
		l.inner = addDebug()
		if l.cache, err = NewCache(dev, l.top); err != nil {
			return nil, err
		}
		l.top = l.cache
	}
	l.outer = addDebug()
	return l, nil
}

// Trim is [Cache.Trim] for the stack's caches.
func (s *Stack) Trim() error {
	if s == nil {
		return cudaerr.Wrap("trim resource stack", errNoResource)
	}
	var errs []error
	for _, l := range s.kinds {
		if l.cache != nil {
			errs = append(errs, l.cache.Trim())
		}
	}
	return errors.Join(errs...)
}

// Close is [Cache.Close] for the stack's caches. With StackConfig.Debug, it also
// returns every mistake met, and the blocks that are still live as leaks.
func (s *Stack) Close() error {
	if s == nil {
		return cudaerr.Wrap("close resource stack", errNoResource)
	}
	var errs []error
	for _, l := range s.kinds {
		if l.cache != nil {
			errs = append(errs, l.cache.Close())
		}
		if l.outer == nil {
			continue
		}
		leaks := l.outer.Leaks()
		if l.inner != nil {
			errs = append(errs, l.inner.Err())
			if leaks == nil { // a leaked block also keeps its segment, which is no second leak
				leaks = l.inner.Leaks()
			}
		}
		errs = append(errs, l.outer.Err(), leaks)
	}
	return errors.Join(errs...)
}
