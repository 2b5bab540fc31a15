package alloc

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

const (
	guardSize = 256
	guardByte = 0xa5

	freesKept  = 1024 // to tell a double free from a foreign one
	faultsKept = 100
)

// Debug is a [Resource] that watches another, and its users, for mistakes: a
// block freed twice, a block from elsewhere, blocks that overlap, writes within
// 256 bytes past a block's end, and leaks. Each report has the stack that
// allocated the block. A bad free goes no further.
//
// The call that meets a mistake returns it, and [Debug.Err] keeps it too, since
// the error of a deferred Close is seldom read. Free waits for its fence, in
// order to inspect the block. A Debug needs no closing.
type Debug struct {
	counter counter

	mu     sync.Mutex
	live   []*watched // by address
	freed  []*watched // the latest, oldest first
	faults []error
}

// watched is a block that a Debug has given out.
type watched struct {
	whole  Block // from upstream, with the guard
	size   int
	serial uint32
	dev    *core.Device
	born   core.Mark // when the guard is in place

	allocatedAt, freedAt callers
}

func (w *watched) String() string {
	return fmt.Sprintf("the block of %d bytes at %#x, allocated at\n%v", w.size, w.whole.Addr, w.allocatedAt)
}

func (w *watched) end() cu.DevicePtr { return w.whole.Addr + cu.DevicePtr(w.whole.Size) }

func (w *watched) guard() Block { return w.whole.part(w.size, guardSize) }

func (w *watched) is(b Block) bool { return w.serial == b.serial && w.whole.Addr == b.Addr }

var lastWatched atomic.Uint32

// NewDebug returns a watch on upstream.
func NewDebug(upstream Resource) (*Debug, error) {
	if upstream == nil {
		return nil, core.Wrap("create debug resource", errNoResource)
	}
	return watching(upstream), nil
}

func watching(upstream Resource) *Debug {
	return &Debug{counter: counter{upstream: upstream, limit: unlimited}}
}

func (d *Debug) valid() bool { return d != nil && d.counter.upstream != nil }

// Allocate implements [Resource].
func (d *Debug) Allocate(s *driver.Stream, size int) (Block, error) {
	if !d.valid() {
		return Block{}, core.Wrap(allocateOp, errNoResource)
	}
	if err := checkRequest(s, size); err != nil {
		return Block{}, err
	}
	whole, err := d.counter.allocate(s, min(size, math.MaxInt-guardSize)+guardSize)
	if err != nil {
		return Block{}, err
	}
	stream := (*core.Stream)(s)
	w := &watched{whole: whole, size: size, serial: lastWatched.Add(1), dev: stream.Device(), allocatedAt: caller()}
	if err := d.enter(w); err != nil {
		return Block{}, d.report(allocateOp, err) // freeing it would free the other block too
	}
	b := whole.part(0, size)
	b.serial = w.serial
	err = fillNew(allocateOp, stream, w.guard(), guardByte)
	w.born = stream.Tail()
	if err != nil {
		_, _ = d.strike(b) // it is there
		return Block{}, core.Wrap(allocateOp, errors.Join(err, d.counter.free(whole, FenceOn(s))))
	}
	return b, nil
}

func (d *Debug) search(addr cu.DevicePtr) (int, bool) {
	return slices.BinarySearchFunc(d.live, addr, func(w *watched, addr cu.DevicePtr) int { return cmp.Compare(w.whole.Addr, addr) })
}

// enter lists a block as live, unless it overlaps one that is.
func (d *Debug) enter(w *watched) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	i, _ := d.search(w.whole.Addr)
	for _, other := range d.live[max(i-1, 0):min(i+1, len(d.live))] {
		if other.whole.Addr < w.end() && w.whole.Addr < other.end() {
			return fmt.Errorf("overlap: %T returned %v\nover %v", d.counter.upstream, w, other)
		}
	}
	d.live = slices.Insert(d.live, i, w)
	return nil
}

// strike takes a block off the live list, or says why it is not there.
func (d *Debug) strike(b Block) (*watched, error) {
	here := caller()
	d.mu.Lock()
	defer d.mu.Unlock()
	if i, ok := d.search(b.Addr); ok && d.live[i].is(b) {
		w := d.live[i]
		if b.Size != w.size {
			return nil, core.Invalid("wrong size: %d bytes freed at\n%v\nfor %v", b.Size, here, w)
		}
		w.freedAt = here
		d.live = slices.Delete(d.live, i, i+1)
		d.freed = append(d.freed[max(len(d.freed)+1-freesKept, 0):], w)
		return w, nil
	}
	for _, w := range d.freed {
		if w.is(b) {
			return nil, core.Invalid("double free of %v\nfreed at\n%v\nand again at\n%v", w, w.freedAt, here)
		}
	}
	return nil, core.Invalid("foreign free: the block at %#x is not from this resource, or was freed long ago; freed at\n%v", b.Addr, here)
}

// Free implements [Resource]. It waits for the fence.
func (d *Debug) Free(b Block, after Fence) error {
	if !d.valid() {
		return core.Wrap(freeOp, errNoResource)
	}
	w, err := d.strike(b)
	if err != nil {
		return d.report(freeOp, err)
	}
	guard, err := w.readGuard(after.fence)
	freeErr := d.counter.free(w.whole, after)
	if i := slices.IndexFunc(guard, func(b byte) bool { return b != guardByte }); i >= 0 {
		err = d.report(freeOp, fmt.Errorf("write past the end, at offset %d, of %v", w.size+i, w))
	}
	if err != nil && freeErr != nil {
		return core.Wrap(freeOp, errors.Join(err, freeErr))
	}
	return core.Wrap(freeOp, cmp.Or(err, freeErr))
}

// readGuard returns the bytes after a block once its work is over, or nil if the
// device can no longer tell.
func (w *watched) readGuard(after core.Fence) ([]byte, error) {
	if err := errors.Join(after.Settle(), w.born.Settle()); err != nil {
		return nil, err
	}
	guard, seen := w.guard(), make([]byte, guardSize)
	err := w.dev.Call(freeOp, func(calls.Table, cu.Context) error {
		if guard.Kind == PinnedMemory {
			copy(seen, guard.Host)
			return nil
		}
		s, err := w.dev.Utility()
		if err != nil {
			return err
		}
		err = s.Enqueue(freeOp, func(t calls.Table, c cu.Context, h cu.Stream) error {
			return t.MemcpyDtoHAsync(c, seen, guard.Addr, h)
		})
		if err != nil {
			return err
		}
		// The driver usually waits for a copy to pageable memory, but need not.
		return cmp.Or(s.Tail().Settle(), w.dev.Health())
	})
	switch {
	case err == nil:
		return seen, nil
	case w.dev.Check(freeOp) != nil:
		return nil, nil
	}
	return nil, err
}

func (d *Debug) report(op string, fault error) error {
	fault = core.Wrap(op, fault)
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.faults) < faultsKept {
		d.faults = append(d.faults, fault)
	}
	return fault
}

// Err returns the mistakes met so far, up to the first hundred, or nil.
func (d *Debug) Err() error {
	if !d.valid() {
		return core.Wrap("check resource", errNoResource)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return errors.Join(d.faults...)
}

// Leaks describes the blocks that are live, by the stack that allocated them, or
// returns nil. Ask before closing the device, which closes all its buffers.
func (d *Debug) Leaks() error {
	const op = "check for leaks"
	if !d.valid() {
		return core.Wrap(op, errNoResource)
	}
	type leak struct {
		at     callers
		blocks int
		bytes  int64
	}
	var leaks []*leak
	byStack := map[callers]*leak{}
	d.mu.Lock()
	for _, w := range d.live {
		l := byStack[w.allocatedAt]
		if l == nil {
			l = &leak{at: w.allocatedAt}
			byStack[l.at], leaks = l, append(leaks, l)
		}
		l.blocks++
		l.bytes += int64(w.size)
	}
	d.mu.Unlock()

	slices.SortStableFunc(leaks, func(a, b *leak) int { return cmp.Compare(b.bytes, a.bytes) })
	var errs []error
	for _, l := range leaks {
		noun := "blocks"
		if l.blocks == 1 {
			noun = "block"
		}
		errs = append(errs, fmt.Errorf("leak of %d bytes in %d %s, allocated at\n%v", l.bytes, l.blocks, noun, l.at))
	}
	return core.Wrap(op, errors.Join(errs...))
}

// Stats returns the figures of what the Debug takes from upstream, guards included.
func (d *Debug) Stats() Stats {
	if !d.valid() {
		return Stats{}
	}
	return d.counter.read()
}
