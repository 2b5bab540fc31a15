package core

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/isolate"
)

// Class is the kind of an object, as error messages name it.
type Class uint8

// The classes of object.
const (
	Buffer Class = iota
	Module
	Event
	Graph
	HostFunc
	PanicRecord
	Communicator
)

func (c Class) String() string {
	return [...]string{"buffer", "module", "event", "graph", "host function", "panic record", "communicator"}[c]
}

// NotCreated says that a handle is nil or a zero value. It matches [cudaerr.ErrInvalid].
func NotCreated(c Class) error {
	return cudaerr.Invalid("the %v is nil or did not come from a device", c)
}

// Owner is the buffer, module or other thing whose lifetime an Object tracks.
type Owner interface {
	// Release is called once, after Close, when no call or graph holds the object.
	// Work before the fence may still be using it.
	Release(Fence) error
}

// FastReleaser is an Owner that can usually be released while the lock of its
// object's list is held, which saves taking another.
type FastReleaser interface {
	// TryRelease is called before Release, with that lock held, and reports whether
	// it has done Release's job. It must not block.
	TryRelease(after Fence) bool
}

// Object is the lifetime of something on the GPU: who uses it, and whether it has
// been closed. Its owner embeds it and calls Track.
type Object struct {
	dev      *Device
	owner    Owner
	list     *ObjectList
	allocSeq uint64 // when it was allocated, as a sequence number of home.stream

	// useInterval is the interval (see progress.interval) of the latest recorded
	// use, or 0 once the object is closed.
	useInterval atomic.Uint64

	class Class

	// The list's lock guards the rest, except for home.stream, which never changes.
	closed, released bool
	aborted          bool    // see Abort
	index            int32   // its place in the list
	holds            int32   // calls that are using it
	graphRefs        int32   // graphs that use it
	home             Mark    // its latest use on the stream that it was allocated on
	others           *[]Mark // its latest use on each other stream
}

// usage says when a use of an object is allowed, and how long it lasts.
type usage uint8

const (
	whileOpen   usage = iota // one operation, on an object that is open
	whileHeld                // one operation, on an object that may be closed but not released
	untilClosed              // all work that is queued before the object, which is open, is closed
)

// Track registers o with d. Before another stream first uses o, it will wait for
// the mark allocated, which may be zero. Between Enter and Leave, Track cannot fail.
func (o *Object) Track(d *Device, class Class, owner Owner, allocated Mark) error {
	l := d.objects.listFor(allocated.stream)
	l.Lock()
	defer l.Unlock()
	return o.TrackIn(l, d, class, owner, allocated)
}

// TrackIn is Track for a list that was given to [Device.AddList]. The caller holds
// the list's lock.
func (o *Object) TrackIn(l *ObjectList, d *Device, class Class, owner Owner, allocated Mark) error {
	o.dev, o.list, o.class, o.owner, o.allocSeq, o.home = d, l, class, owner, allocated.seq, allocated
	if err := l.add(o); err != nil {
		return err
	}
	if observer := d.Observer(); observer != nil && class == Buffer {
		observer.BufferMade(o)
	}
	return nil
}

// Device returns the device that o is registered with.
func (o *Object) Device() *Device { return o.dev }

// Class returns the kind of o.
func (o *Object) Class() Class { return o.class }

// Owner returns the thing tracked.
func (o *Object) Owner() Owner { return o.owner }

// Check returns an error if o has been closed.
func (o *Object) Check() error {
	l := o.list
	l.Lock()
	defer l.Unlock()
	return o.usable(whileOpen)
}

func (o *Object) usable(how usage) error {
	if o.released || o.closed && how != whileHeld && (o.graphRefs == 0 || !o.isReopened()) {
		return cudaerr.Closed(o.class.String())
	}
	return nil
}

// recordUse notes that the work numbered seq on s uses o. The queue lock of s is
// held.
func (o *Object) recordUse(s *Stream, seq uint64, how usage) error {
	l := o.list
	l.Lock()
	defer l.Unlock()
	if err := o.usable(how); err != nil {
		return err
	}
	if o.aborted {
		return o.owner.(AbortableOwner).AbortCause()
	}
	if s.capture != nil {
		if s.capture.recordUse(o, how) {
			o.graphRefs++
		}
		return nil
	}
	if o.class == PanicRecord {
		o.owner.(*panicRecord).watch(Mark{s, seq})
	}
	if how == untilClosed {
		seq = endOfStream
	}
	if !o.closed {
		o.useInterval.Store(s.openInterval())
	}
	o.extendUse(s, seq)
	return nil
}

// extendUse moves o's latest use on s up to seq. The list's lock is held.
func (o *Object) extendUse(s *Stream, seq uint64) {
	m := o.markOn(s)
	if m == nil {
		if o.others == nil {
			o.others = new([]Mark)
		}
		*o.others = append(slices.DeleteFunc(*o.others, Mark.Reached), Mark{s, seq})
		return
	}
	m.seq = max(m.seq, seq)
}

// markOn returns o's latest use on s, or nil if there is none.
func (o *Object) markOn(s *Stream) *Mark {
	if o.home.stream == s {
		return &o.home
	}
	if o.others != nil {
		for i := range *o.others {
			if m := &(*o.others)[i]; m.stream == s {
				return m
			}
		}
	}
	return nil
}

func (o *Object) usedOn(s *Stream) bool {
	l := o.list
	l.Lock()
	defer l.Unlock()
	return o.markOn(s) != nil
}

// Pending returns the end of the work queued so far that uses o.
func (o *Object) Pending() Fence {
	l := o.list
	l.Lock()
	defer l.Unlock()
	return o.fence()
}

func (o *Object) fence() Fence {
	if o.others == nil {
		return FenceAt(endOpenUse(o.home))
	}
	var f Fence
	if o.home.seq != o.allocSeq { // otherwise only allocated there, which the other streams have waited for
		f.add(endOpenUse(o.home))
	}
	for _, m := range *o.others {
		f.add(endOpenUse(m))
	}
	return f
}

// endOpenUse turns a use that lasts until the object is closed into one that ends
// with the work queued so far.
func endOpenUse(m Mark) Mark {
	if m.seq == endOfStream {
		return m.stream.Tail()
	}
	return m
}

// Hold keeps o from being released until Drop is called. It fails if o has been
// closed.
func (o *Object) Hold() error { return o.hold(whileOpen) }

func (o *Object) hold(how usage) error {
	l := o.list
	l.Lock()
	defer l.Unlock()
	if err := o.usable(how); err != nil {
		return err
	}
	o.holds++
	return nil
}

// With runs fn between Hold and Drop. It fails instead if o was never tracked, has
// been closed, or its context has faulted. class names o in the first case.
func (o *Object) With(op string, class Class, fn func(*Device) error) error {
	return o.WithContext(context.Background(), op, class, fn)
}

// WithContext is With that ends with DropContext.
func (o *Object) WithContext(ctx context.Context, op string, class Class, fn func(*Device) error) error {
	if o.dev == nil {
		return cudaerr.Wrap(op, NotCreated(class))
	}
	if err := o.Hold(); err != nil {
		return cudaerr.Wrap(op, err)
	}
	defer o.DropContext(ctx)
	if err := o.dev.Health(); err != nil {
		return cudaerr.Wrap(op, err)
	}
	return cudaerr.Wrap(op, fn(o.dev))
}

// Fail makes the next Wait return err on each stream that may be using o.
func (o *Object) Fail(err error) {
	for m := range o.Pending().Marks() {
		m.stream.fail(&err)
	}
}

// Drop ends a Hold. If o was closed meanwhile, Drop releases it. An error from
// that has no caller to go to; the device's hooks free whatever it left behind.
func (o *Object) Drop() { o.DropContext(context.Background()) }

// DropContext is Drop for a call with a deadline. A release can wait for the GPU,
// so if ctx ends first, it goes on in the background.
func (o *Object) DropContext(ctx context.Context) {
	l := o.list
	l.Lock()
	o.holds--
	fence, due := o.startRelease(l)
	l.Unlock()
	if !due {
		return
	}
	released := make(chan struct{})
	go func(fence Fence) {
		defer close(released)
		_ = isolate.Call(func() error { return o.release(fence) })
	}(fence)
	select {
	case <-released:
	case <-ctx.Done():
	}
}

// dropGraphRef notes that a graph no longer uses o.
func (o *Object) dropGraphRef() error {
	l := o.list
	l.Lock()
	o.graphRefs--
	return o.releaseAndUnlock(l)
}

// Close refuses further use of o, and releases it as soon as nothing holds it.
func (o *Object) Close() error {
	l := o.list
	l.Lock()
	inGraph := o.graphRefs > 0 && !o.closed
	o.closed = true
	if o.useInterval.Load() != 0 {
		o.useInterval.Store(0)
	}
	if inGraph {
		return o.closeInGraph(l)
	}
	// This is releaseAndUnlock, written out because closing a buffer takes only nanoseconds.
	fence, due := o.startRelease(l)
	l.Unlock()
	if !due {
		return nil
	}
	return o.release(fence)
}

func (o *Object) closeInGraph(l *ObjectList) error {
	err := o.releaseAndUnlock(l)
	if w, ok := o.owner.(CloseWatcher); ok {
		w.ClosedInGraph()
	}
	return err
}

// releaseAndUnlock releases o if it is closed and nothing holds it. It unlocks l
// in any case.
func (o *Object) releaseAndUnlock(l *ObjectList) error {
	fence, due := o.startRelease(l)
	l.Unlock()
	if !due {
		return nil
	}
	return o.release(fence)
}

// startRelease reports whether the caller must call release, once it has unlocked l.
func (o *Object) startRelease(l *ObjectList) (after Fence, due bool) {
	if !o.closed || o.released || o.holds > 0 || o.graphRefs > 0 && !l.deviceClosing { // a closing device ignores graphs
		return Fence{}, false
	}
	o.released = true
	fence := o.fence()
	l.remove(o)
	if observer := o.dev.Observer(); observer != nil && o.class == Buffer {
		observer.BufferReleased(o)
	}
	if s, ok := o.owner.(FastReleaser); ok && s.TryRelease(fence) {
		return Fence{}, false
	}
	l.releasesStarted++
	return fence, true
}

func (o *Object) release(fence Fence) error {
	defer o.list.releasesFinished.Add(1)
	if err := o.owner.Release(fence); err != nil {
		return cudaerr.Wrap("close "+o.class.String(), o.dev.IgnoreIfFaulted(err))
	}
	return nil
}
