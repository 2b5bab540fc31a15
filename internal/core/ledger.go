package core

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const shards = 32

// ledger lists a device's objects, apart by home stream so that goroutines on
// different streams share no lock.
type ledger [shards]shard

type shard struct {
	mu       sync.Mutex
	head     *Object
	sealed   bool
	added    uint64
	finished atomic.Uint64 // objects whose Release has returned
	_        [88]byte      // a pair of cache lines to itself
}

func (l *shard) add(o *Object) error {
	l.mu.Lock()
	if l.sealed {
		l.mu.Unlock()
		return closed("device")
	}
	if o.next = l.head; o.next != nil {
		o.next.prev = o
	}
	l.head = o
	l.added++
	l.mu.Unlock()
	return nil
}

func (l *shard) remove(o *Object) {
	if o.prev != nil {
		o.prev.next = o.next
	} else {
		l.head = o.next
	}
	if o.next != nil {
		o.next.prev = o.prev
	}
	o.prev, o.next = nil, nil
}

// closeAll closes every object and waits until each has been released.
func (g *ledger) closeAll() error {
	var open []*Object
	for i := range g {
		l := &g[i]
		l.mu.Lock()
		l.sealed = true
		for o := l.head; o != nil; o = o.next {
			o.orphaned = true
			open = append(open, o)
		}
		l.mu.Unlock()
	}
	var errs []error
	for _, o := range open {
		errs = append(errs, o.Close())
	}
	for i := range g {
		for l := &g[i]; l.finished.Load() != l.added; {
			time.Sleep(100 * time.Microsecond) // another goroutine holds one, or is releasing it
		}
	}
	return errors.Join(errs...)
}

// Leaks describes the buffers that have not been closed, or returns nil.
func (d *Device) Leaks() error {
	count, bytes := 0, int64(0)
	for i := range d.ledger {
		l := &d.ledger[i]
		l.mu.Lock()
		for o := l.head; o != nil; o = o.next {
			if m, ok := o.owner.(MemoryOwner); ok && !o.closed {
				count++
				bytes += int64(m.Region().Size)
			}
		}
		l.mu.Unlock()
	}
	if count == 0 {
		return nil
	}
	return fmt.Errorf("buffers not closed: %d, of %d bytes in all", count, bytes)
}
