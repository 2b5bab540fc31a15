package core

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Shards is the number of parts of a ledger.
const Shards = 32

// ledger lists a device's objects, apart by home stream so that goroutines on
// different streams share no lock.
type ledger [Shards]shard

type shard struct {
	mu       sync.Mutex
	objects  []*Object
	sealed   bool
	releases uint64        // objects whose Release has been called
	finished atomic.Uint64 // and has returned
	_        [72]byte      // a pair of cache lines to itself
}

// Shard returns the part of the ledger that lists the objects made on s.
func (s *Stream) Shard() uint8 { return uint8(s.id % Shards) }

func (m Mark) shard() uint8 {
	if m.stream == nil {
		return 0
	}
	return m.stream.Shard()
}

// ShardLock returns a shard's lock. A cache guards its free lists with it too,
// so that making or closing a buffer takes one lock in all.
func (d *Device) ShardLock(shard uint8) *sync.Mutex { return &d.ledger[shard].mu }

func (l *shard) add(o *Object) error {
	if l.sealed {
		return closed("device")
	}
	if len(l.objects) == cap(l.objects) {
		// Short lists of different shards would share cache lines.
		l.objects = slices.Grow(l.objects, 16)
	}
	o.index = int32(len(l.objects))
	l.objects = append(l.objects, o)
	return nil
}

func (l *shard) remove(o *Object) {
	n := len(l.objects) - 1
	if last := l.objects[n]; last != o {
		l.objects[o.index], last.index = last, o.index
	}
	l.objects[n] = nil
	l.objects = l.objects[:n]
}

func (l *shard) isSealed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sealed
}

// settled reports whether every object has been released.
func (l *shard) settled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.objects) == 0 && l.finished.Load() == l.releases
}

// closeAll closes every object and waits until each has been released.
func (g *ledger) closeAll() error {
	var open []*Object
	for i := range g {
		l := &g[i]
		l.mu.Lock()
		l.sealed = true
		open = append(open, l.objects...)
		l.mu.Unlock()
	}
	var errs []error
	for _, o := range slices.Backward(open) {
		errs = append(errs, o.Close())
	}
	for i := range g {
		for !g[i].settled() {
			time.Sleep(100 * time.Microsecond) // another goroutine holds one, or is releasing it
		}
	}
	return errors.Join(errs...)
}

// DeviceMemoryOwner is the Owner of plain device memory that saves the room for a Region.
type DeviceMemoryOwner interface {
	Owner
	// OpenSize returns the size in bytes. It is asked only while the object is open.
	OpenSize() int
}

// Leaks describes the buffers that have not been closed, or returns nil.
func (d *Device) Leaks() error {
	count, bytes := 0, int64(0)
	for i := range d.ledger {
		l := &d.ledger[i]
		l.mu.Lock()
		for _, o := range l.objects {
			if o.closed {
				continue
			}
			switch m := o.owner.(type) {
			case MemoryOwner:
				count, bytes = count+1, bytes+int64(m.Region().Size)
			case DeviceMemoryOwner:
				count, bytes = count+1, bytes+int64(m.OpenSize())
			}
		}
		l.mu.Unlock()
	}
	if count == 0 {
		return nil
	}
	return fmt.Errorf("buffers not closed: %d, of %d bytes in all", count, bytes)
}
