package torture

import (
	"context"
	"errors"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/kernel"
)

var oneWarp = driver.Cover(32, 32)

// kernelOperations are those of a generated launcher, whose module may have yet to be loaded.
var kernelOperations = []operation{
	{"loadKernels", 0, func(r *rig) trial {
		return trial{run: func(context.Context) error { return loadKernels(r.dev) }}
	}},
	{"a launcher", 0, func(r *rig) trial {
		x := r.data()[:side]
		b := r.holding("buffer", x)
		return r.yields(b, doubled(x), func(context.Context) error { return launchTwice(r.s, oneWarp, b, side) })
	}},
	{"a launcher in a graph", once, func(r *rig) trial {
		x := r.data()[:side]
		b := r.holding("buffer", x)
		return r.yields(b, doubled(x), func(context.Context) error {
			return r.replayed(func(s *driver.Stream) error { return launchTwice(s, oneWarp, b, side) })
		})
	}},
	{"a kernel that panics, and Stream.Wait", panics, func(r *rig) trial {
		b := r.zeros("buffer").Slice(0, side)
		var p *kernel.PanicError
		return trial{func(context.Context) error {
			// A cancelled wait would leave the panic for whatever uses the stream next.
			err := inTurn(func() error { return launchTwice(r.s, oneWarp, b, side+1) }, func() error { return r.s.Wait(background) })
			if errors.As(err, &p) {
				return nil
			}
			return err
		}, func() error {
			return expect(p != nil && p.Message == "index out of range [32] with length 32", "the panic is %v", p)
		}}
	}},
}
