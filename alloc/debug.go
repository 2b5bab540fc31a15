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
	"github.com/purecuda/purecuda/internal/cudaerr"
)

const (
	guardSize = 256
	guardByte = 0xa5

	maxFreedKept  = 1024 // to tell a double free from a foreign one
	maxFaultsKept = 100
)

// Debug is a [Resource] that watches another, and its users, for mistakes: a
// block freed twice, a block from elsewhere, blocks that overlap, writes within
// 256 bytes past a block's end, and leaks. Each report has the stack that
// allocated the block. A bad free is not passed upstream.
//
// The call that meets a mistake returns it, and [Debug.Err] keeps it too, since
// the error of a deferred Close is seldom read. Free waits for its fence, in
// order to inspect the block. A Debug needs no closing.
type Debug struct {
	counter counter

	mu     sync.Mutex
	live   []*debugBlock // by address
	freed  []*debugBlock // the latest, oldest first
	faults []error
}

// debugBlock is a block that a Debug has allocated.
type debugBlock struct {
	whole       Block // from upstream, with the guard
	size        int
	serial      uint32
	dev         *core.Device
	guardFilled core.Mark // the guard bytes are set once this is reached

	allocatedAt, freedAt callers
}

func (db *debugBlock) String() string {
	return fmt.Sprintf("the block of %d bytes at %#x, allocated at\n%v", db.size, db.whole.Addr, db.allocatedAt)
}

func (db *debugBlock) end() cu.DevicePtr { return db.whole.Addr + cu.DevicePtr(db.whole.Size) }

func (db *debugBlock) guard() Block { return db.whole.part(db.size, guardSize) }

func (db *debugBlock) is(b Block) bool { return db.serial == b.serial && db.whole.Addr == b.Addr }

var lastDebugSerial atomic.Uint32

// NewDebug returns a Debug that checks upstream and its users.
func NewDebug(upstream Resource) (*Debug, error) {
	if upstream == nil {
		return nil, cudaerr.Wrap("create debug resource", errNoResource)
	}
	return newDebug(upstream), nil
}

func newDebug(upstream Resource) *Debug {
	return &Debug{counter: counter{upstream: upstream, limit: unlimited}}
}

func (d *Debug) valid() bool { return d != nil && d.counter.upstream != nil }

// Allocate implements [Resource].
func (d *Debug) Allocate(s *driver.Stream, size int) (Block, error) {
	return d.allocate(newRequest(s, size))
}

func (d *Debug) allocate(r request) (Block, error) {
	if !d.valid() {
		return Block{}, cudaerr.Wrap(allocateOp, errNoResource)
	}
	if err := r.check(); err != nil {
		return Block{}, err
	}
	stream, size := r.stream, r.size
	// Free needs this stream, and may be called when there is no memory to make one.
	if _, err := stream.Device().UtilityStream(); err != nil {
		return Block{}, cudaerr.Wrap(allocateOp, err)
	}
	r.size = min(size, math.MaxInt-guardSize) + guardSize
	whole, err := d.counter.allocate(r)
	if err != nil {
		return Block{}, err
	}
	db := &debugBlock{whole: whole, size: size, serial: lastDebugSerial.Add(1), dev: stream.Device()}
	if r.detached != nil {
		db.allocatedAt = r.detached.callers
	} else {
		db.allocatedAt = captureCallers()
	}
	if err := d.addLive(db); err != nil {
		return Block{}, d.report(allocateOp, err) // freeing it would free the other block too
	}
	b := whole.part(0, size)
	b.serial = db.serial
	err = fillNew(allocateOp, stream, db.guard(), guardByte)
	db.guardFilled = stream.Tail()
	if err != nil {
		_, _ = d.removeLive(b) // cannot fail: it was just added
		return Block{}, cudaerr.Wrap(allocateOp, errors.Join(err, d.counter.free(whole, Fence{core.FenceAt(db.guardFilled)})))
	}
	return b, nil
}

func (d *Debug) search(addr cu.DevicePtr) (int, bool) {
	return slices.BinarySearchFunc(d.live, addr, func(db *debugBlock, addr cu.DevicePtr) int { return cmp.Compare(db.whole.Addr, addr) })
}

// addLive lists a block as live, or returns an error if it overlaps a live one.
func (d *Debug) addLive(db *debugBlock) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	i, _ := d.search(db.whole.Addr)
	for _, other := range d.live[max(i-1, 0):min(i+1, len(d.live))] {
		if other.whole.Addr < db.end() && db.whole.Addr < other.end() {
			return fmt.Errorf("overlap: %T returned %v\nover %v", d.counter.upstream, db, other)
		}
	}
	d.live = slices.Insert(d.live, i, db)
	return nil
}

// removeLive takes a block off the live list, or says why it is not there.
func (d *Debug) removeLive(b Block) (*debugBlock, error) {
	here := captureCallers()
	d.mu.Lock()
	defer d.mu.Unlock()
	if i, ok := d.search(b.Addr); ok && d.live[i].is(b) {
		db := d.live[i]
		if b.Size != db.size {
			return nil, cudaerr.Invalid("wrong size: %d bytes freed at\n%v\nfor %v", b.Size, here, db)
		}
		db.freedAt = here
		d.live = slices.Delete(d.live, i, i+1)
		d.freed = append(d.freed[max(len(d.freed)+1-maxFreedKept, 0):], db)
		return db, nil
	}
	for _, db := range d.freed {
		if db.is(b) {
			return nil, cudaerr.Invalid("double free of %v\nfreed at\n%v\nand again at\n%v", db, db.freedAt, here)
		}
	}
	return nil, cudaerr.Invalid("foreign free: the block at %#x is not from this resource, or was freed long ago; freed at\n%v", b.Addr, here)
}

// Free implements [Resource]. It waits for the fence.
func (d *Debug) Free(b Block, after Fence) error {
	if !d.valid() {
		return cudaerr.Wrap(freeOp, errNoResource)
	}
	db, err := d.removeLive(b)
	if err != nil {
		return d.report(freeOp, err)
	}
	guard, err := db.readGuard(after.fence)
	freeErr := d.counter.free(db.whole, after)
	if i := slices.IndexFunc(guard, func(b byte) bool { return b != guardByte }); i >= 0 {
		err = d.report(freeOp, fmt.Errorf("write past the end, at offset %d, of %v", db.size+i, db))
	}
	if err != nil && freeErr != nil {
		return cudaerr.Wrap(freeOp, errors.Join(err, freeErr))
	}
	return cudaerr.Wrap(freeOp, cmp.Or(err, freeErr))
}

// readGuard waits for a block's work, and returns the guard bytes after the block.
// It returns nil if the device has closed or faulted.
func (db *debugBlock) readGuard(after core.Fence) ([]byte, error) {
	if err := errors.Join(after.WaitUninterruptibly(), db.guardFilled.WaitUninterruptibly()); err != nil {
		return nil, err
	}
	guard, seen := db.guard(), make([]byte, guardSize)
	err := db.dev.Call(freeOp, func(calls.Table, cu.Context) error {
		if guard.Kind == PinnedMemory {
			copy(seen, guard.Host)
			return nil
		}
		s, err := db.dev.UtilityStream()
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
		return cmp.Or(s.Tail().WaitUninterruptibly(), db.dev.Health())
	})
	switch {
	case err == nil:
		return seen, nil
	case db.dev.Check(freeOp) != nil:
		return nil, nil
	}
	return nil, err
}

func (d *Debug) report(op string, fault error) error {
	fault = cudaerr.Wrap(op, fault)
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.faults) < maxFaultsKept {
		d.faults = append(d.faults, fault)
	}
	return fault
}

// Err returns the mistakes met so far, up to the first hundred, or nil.
func (d *Debug) Err() error {
	if !d.valid() {
		return cudaerr.Wrap("check resource", errNoResource)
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
		return cudaerr.Wrap(op, errNoResource)
	}
	type leak struct {
		at     callers
		blocks int
		bytes  int64
	}
	var leaks []*leak
	byStack := map[callers]*leak{}
	d.mu.Lock()
	for _, db := range d.live {
		l := byStack[db.allocatedAt]
		if l == nil {
			l = &leak{at: db.allocatedAt}
			byStack[l.at], leaks = l, append(leaks, l)
		}
		l.blocks++
		l.bytes += int64(db.size)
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
	return cudaerr.Wrap(op, errors.Join(errs...))
}

// Stats returns the statistics of what the Debug takes from upstream, guards included.
func (d *Debug) Stats() Stats {
	if !d.valid() {
		return Stats{}
	}
	return d.counter.read()
}
