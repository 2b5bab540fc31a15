package core

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// ObjectList is a set of objects that have not been released. Its lock guards the
// set and the state of each object in it.
//
// A device has lists of its own, which [Object.Track] uses. An allocator may bring
// further ones with [Device.AddList], and keep its free blocks under their locks.
// Making or closing a buffer then takes one lock instead of two.
type ObjectList struct {
	sync.Mutex
	objects       []*Object
	deviceClosing bool // no object may be added

	// Calls of Owner.Release run outside the lock, so they are counted.
	releasesStarted  uint64
	releasesFinished atomic.Uint64
}

var errDeviceClosed = cudaerr.Closed("device")

func (l *ObjectList) add(o *Object) error {
	if l.deviceClosing {
		return errDeviceClosed
	}
	if len(l.objects) == cap(l.objects) {
		// Very short slices of different lists would share cache lines.
		l.objects = slices.Grow(l.objects, 16)
	}
	o.index = int32(len(l.objects))
	l.objects = append(l.objects, o)
	return nil
}

func (l *ObjectList) remove(o *Object) {
	n := len(l.objects) - 1
	if last := l.objects[n]; last != o {
		l.objects[o.index], last.index = last, o.index
	}
	l.objects[n] = nil
	l.objects = l.objects[:n]
}

func (l *ObjectList) isDeviceClosing() bool {
	l.Lock()
	defer l.Unlock()
	return l.deviceClosing
}

// allReleased reports whether the list is empty and every release has returned.
func (l *ObjectList) allReleased() bool {
	l.Lock()
	defer l.Unlock()
	return len(l.objects) == 0 && l.releasesFinished.Load() == l.releasesStarted
}

// objectRegistry knows all of a device's objects, so that closing the device can
// release them. It spreads them over shards by the stream that they were allocated
// on, so that goroutines on different streams rarely share a lock.
type objectRegistry struct {
	shards [32]struct {
		ObjectList
		_ [72]byte // pads each shard to a pair of cache lines
	}
	added []*ObjectList // guarded by Device.mu
}

// listFor returns the list for objects allocated on s, which may be nil.
func (r *objectRegistry) listFor(s *Stream) *ObjectList {
	if s == nil {
		return &r.shards[0].ObjectList
	}
	return &r.shards[s.id%uint32(len(r.shards))].ObjectList
}

// AddList makes d responsible for the objects in l, for the rest of its
// life: it closes them when it is closed. The caller is between Enter and Leave.
func (d *Device) AddList(l *ObjectList) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.objects.added = append(d.objects.added, l)
}

func (d *Device) objectLists() []*ObjectList {
	var lists []*ObjectList
	for i := range d.objects.shards {
		lists = append(lists, &d.objects.shards[i].ObjectList)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return append(lists, d.objects.added...)
}

// closeObjects closes every object of d, and waits until each has been released.
func (d *Device) closeObjects() error {
	lists := d.objectLists()
	var open []*Object
	for _, l := range lists {
		l.Lock()
		l.deviceClosing = true
		open = append(open, l.objects...)
		l.Unlock()
	}
	var errs []error
	for _, o := range slices.Backward(open) {
		errs = append(errs, o.Close())
	}
	for _, l := range lists {
		for !l.allReleased() {
			time.Sleep(100 * time.Microsecond) // another goroutine holds an object, or is releasing it
		}
	}
	return errors.Join(errs...)
}

// DeviceMemoryOwner is the Owner of ordinary device memory. It is a cheaper
// [MemoryOwner], which does not have to store a [Region].
type DeviceMemoryOwner interface {
	Owner
	// OpenSize returns the size in bytes. It is called only while the object is open.
	OpenSize() int
}

// Leaks describes the buffers that have not been closed, or returns nil.
func (d *Device) Leaks() error {
	count, bytes := 0, int64(0)
	for _, l := range d.objectLists() {
		l.Lock()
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
		l.Unlock()
	}
	if count == 0 {
		return nil
	}
	return fmt.Errorf("buffers not closed: %d, of %d bytes in all", count, bytes)
}
