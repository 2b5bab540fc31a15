package async

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// StreamConfig describes a [StreamSet], and can be read from a configuration file.
type StreamConfig struct {
	Strategy Strategy

	// Slots is how many requests can be in flight. It is at least 1.
	Slots int

	// Components names the parts of the program that queue work for a request.
	// With none there is one, named "".
	Components []string

	// Blocking has [Slot.Copier] return copiers that wait for each copy.
	Blocking bool
}

// maxStreams is far more than any GPU can run concurrently. It catches a mistaken
// configuration before that uses up the driver's memory.
const maxStreams = 1 << 16

// StreamSet gives streams to the components of a program, for a bounded number of
// requests at a time. It is safe from any goroutine.
type StreamSet struct {
	dev        *core.Device
	components []string
	blocking   bool
	streams    [][]*core.Stream // by slot and component, or only one of either if they share

	free     chan int // slots that are released and whose work has finished
	lifetime context.Context
	stop     context.CancelCauseFunc
	close    *core.Hook

	mu       sync.Mutex // keeps a watcher from starting after lifetime has ended
	watchers sync.WaitGroup
}

var (
	errNoSet     = cudaerr.Invalid("the stream set is nil or did not come from NewStreamSet")
	errSetClosed = fmt.Errorf("the stream set is %w", cudaerr.ErrClosed)
)

// NewStreamSet creates all the streams that config needs. The caller closes the
// set, or leaves that to the device.
func NewStreamSet(dev *driver.Device, config StreamConfig) (*StreamSet, error) {
	const op = "create stream set"
	if err := config.check(); err != nil {
		return nil, cudaerr.Wrap(op, err)
	}
	d := bridge.CoreDevice(dev)
	if err := d.Enter(op); err != nil {
		return nil, err
	}
	defer d.Leave()

	set := &StreamSet{dev: d, components: slices.Clone(config.Components), blocking: config.Blocking, free: make(chan int, config.Slots)}
	if len(set.components) == 0 {
		set.components = []string{""}
	}
	for i := range config.Slots {
		set.free <- i
	}
	set.lifetime, set.stop = context.WithCancelCause(context.Background())
	set.close = d.OnClose(core.Caches, set.shutDown)

	slots, components := config.Strategy.shape(config.Slots, len(set.components))
	set.streams = make([][]*core.Stream, slots)
	for i := range slots * components {
		s, err := d.NewStream(0)
		if err != nil {
			return nil, closeAfter(op, err, set)
		}
		set.streams[i/components] = append(set.streams[i/components], s)
	}
	return set, nil
}

func (c StreamConfig) check() error {
	if limit := maxStreams / max(len(c.Components), 1); c.Slots < 1 || c.Slots > limit {
		return cudaerr.Invalid("%d slots, but there must be from 1 to %d", c.Slots, limit)
	}
	for i, name := range c.Components {
		if slices.Contains(c.Components[:i], name) {
			return cudaerr.Invalid("the component %q is named twice", name)
		}
	}
	return c.Strategy.check()
}

// Acquire waits for a slot, whose streams have finished all that its last holder
// queued. The caller releases it.
func (set *StreamSet) Acquire(ctx context.Context) (*Slot, error) {
	const op = "acquire slot"
	if err := set.check(op); err != nil {
		return nil, err
	}
	if err := core.ContextErr(ctx); err != nil {
		return nil, cudaerr.Wrap(op, err)
	}
	select {
	case i := <-set.free:
		if err := set.check(op); err != nil {
			set.free <- i // wakes the next waiter, which gets the same error
			return nil, err
		}
		if len(set.streams) == cap(set.free) { // each slot has streams of its own
			for _, s := range set.streams[i] {
				s.SkipPanics() // they belong to a holder that did not wait for its kernels
			}
		}
		return &Slot{set: set, index: i}, nil
	case <-set.lifetime.Done():
		return nil, set.check(op)
	case <-ctx.Done():
		return nil, cudaerr.Wrap(op, ctx.Err())
	}
}

func (set *StreamSet) check(op string) error {
	if set == nil || set.dev == nil {
		return cudaerr.Wrap(op, errNoSet)
	}
	if err := set.dev.Check(op); err != nil {
		return err
	}
	return cudaerr.Wrap(op, context.Cause(set.lifetime))
}

// freeWhenDone makes a slot available once the streams have passed the marks.
func (set *StreamSet) freeWhenDone(index int, marks []core.Mark) {
	if marks = slices.DeleteFunc(marks, core.Mark.Reached); len(marks) == 0 {
		set.free <- index
		return
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.lifetime.Err() != nil {
		return
	}
	set.watchers.Go(func() {
		for _, m := range marks {
			err := m.Wait(set.lifetime)
			if err != nil && set.lifetime.Err() == nil {
				err = m.WaitUninterruptibly()
			}
			if err != nil {
				set.stop(err) // the slot's work may never be known to have finished
				return
			}
		}
		set.free <- index
	})
}

// Close closes the streams and fails every Acquire. It does not wait: what is
// queued still runs. Acquired slots can still be released.
func (set *StreamSet) Close() error {
	const op = "close stream set"
	if set == nil || set.dev == nil {
		return cudaerr.Wrap(op, errNoSet)
	}
	return cudaerr.Wrap(op, set.close.Run())
}

func (set *StreamSet) shutDown() error {
	set.mu.Lock()
	set.stop(errSetClosed)
	set.mu.Unlock()
	set.watchers.Wait()
	var errs []error
	for _, s := range slices.Concat(set.streams...) {
		errs = append(errs, s.Close())
	}
	return errors.Join(errs...)
}
