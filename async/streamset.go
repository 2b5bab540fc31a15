package async

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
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

// maxStreams is far more than any GPU can keep apart, and catches a wrong
// number before it uses up the driver's memory.
const maxStreams = 1 << 16

// StreamSet gives streams to the components of a program, for a bounded number of
// requests at a time. It is safe from any goroutine.
type StreamSet struct {
	dev        *core.Device
	components []string
	blocking   bool
	streams    [][]*core.Stream // by slot and component, or only one of either if they share

	free  chan int // slots that nobody has and whose work has finished
	life  context.Context
	end   context.CancelCauseFunc
	close *core.Hook

	mu       sync.Mutex // orders the start of a watcher with the end of life
	watchers sync.WaitGroup
}

var (
	errNoSet     = core.Invalid("the stream set is nil or did not come from NewStreamSet")
	errSetClosed = fmt.Errorf("the stream set is %w", core.ErrClosed)
)

// NewStreamSet creates all the streams that config needs. The caller closes the
// set, or leaves that to the device.
func NewStreamSet(dev *driver.Device, config StreamConfig) (*StreamSet, error) {
	const op = "create stream set"
	if err := config.check(); err != nil {
		return nil, core.Wrap(op, err)
	}
	d := (*core.Device)(dev)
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
	set.life, set.end = context.WithCancelCause(context.Background())
	set.close = d.OnClose(core.Caches, set.shutDown)

	slots, components := config.Strategy.shape(config.Slots, len(set.components))
	set.streams = make([][]*core.Stream, slots)
	for i := range slots * components {
		s, err := d.NewStream(0)
		if err != nil {
			return nil, errors.Join(core.Wrap(op, err), set.Close())
		}
		set.streams[i/components] = append(set.streams[i/components], s)
	}
	return set, nil
}

func (c StreamConfig) check() error {
	if most := maxStreams / max(len(c.Components), 1); c.Slots < 1 || c.Slots > most {
		return core.Invalid("%d slots, but there must be from 1 to %d", c.Slots, most)
	}
	for i, name := range c.Components {
		if slices.Contains(c.Components[:i], name) {
			return core.Invalid("the component %q is named twice", name)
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
		return nil, core.Wrap(op, err)
	}
	select {
	case i := <-set.free:
		if err := set.check(op); err != nil {
			set.free <- i // for the next waiter to learn the same
			return nil, err
		}
		return &Slot{set: set, index: i}, nil
	case <-set.life.Done():
		return nil, set.check(op)
	case <-ctx.Done():
		return nil, core.Wrap(op, ctx.Err())
	}
}

func (set *StreamSet) check(op string) error {
	if set == nil || set.dev == nil {
		return core.Wrap(op, errNoSet)
	}
	if err := set.dev.Check(op); err != nil {
		return err
	}
	return core.Wrap(op, context.Cause(set.life))
}

// reissue frees a slot once the marks have been passed.
func (set *StreamSet) reissue(index int, marks []core.Mark) {
	if marks = slices.DeleteFunc(marks, core.Mark.Reached); len(marks) == 0 {
		set.free <- index
		return
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.life.Err() != nil {
		return
	}
	set.watchers.Go(func() {
		for _, m := range marks {
			err := m.Wait(set.life)
			if err != nil && set.life.Err() == nil {
				err = m.Settle()
			}
			if err != nil {
				set.end(err) // nobody can tell when the slot is safe
				return
			}
		}
		set.free <- index
	})
}

// Close closes the streams and fails every Acquire. It does not wait: what is
// queued still runs. Slots that are out can still be released.
func (set *StreamSet) Close() error {
	const op = "close stream set"
	if set == nil || set.dev == nil {
		return core.Wrap(op, errNoSet)
	}
	return core.Wrap(op, set.close.Run())
}

func (set *StreamSet) shutDown() error {
	set.mu.Lock()
	set.end(errSetClosed)
	set.mu.Unlock()
	set.watchers.Wait()
	var errs []error
	for _, s := range slices.Concat(set.streams...) {
		errs = append(errs, s.Close())
	}
	return errors.Join(errs...)
}
