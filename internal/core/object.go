package core

import (
	"slices"
	"sync/atomic"
)

// Class is what an object is to its user.
type Class uint8

// The classes of object.
const (
	Buffer Class = iota
	Module
	Event
	Graph
	HostFunc
)

func (c Class) String() string {
	return [...]string{"buffer", "module", "event", "graph", "host function"}[c]
}

// Owner is the thing that an Object tracks.
type Owner interface {
	// Release is called once, after Close, when no call or graph holds the object.
	// Work before the fence may still be using it.
	Release(Fence) error
}

// Shelver is an Owner that can often be released with no lock but its shard's.
type Shelver interface {
	// Shelve is tried before Release, with the lock of the given shard held, and
	// reports whether it has done Release's job. It neither blocks nor fails.
	Shelve(shard uint8, after Fence) bool
}

// Object is an entry in a device's ledger. Its owner embeds it and calls Track.
type Object struct {
	dev   *Device
	owner Owner
	born  uint64 // the point of allocation on the home stream
	shard uint8
	class Class

	// stamped is the interval of the latest stamp, or 0 once the object is closed.
	stamped atomic.Uint64

	// The rest is guarded by the shard's lock, but for home.stream, which is fixed.
	closed, released bool
	index            int32 // its place in the shard
	holds, pins      int32 // calls in flight, and graphs
	home             Mark  // the latest use on the stream it was allocated on
	others           *[]Mark
}

// usage is the terms on which a stream uses an object.
type usage uint8

const (
	whileOpen   usage = iota
	whileHeld         // it may be closed, so long as it is not released
	untilClosed       // like whileOpen, for all work queued before it is closed
)

// Track enters o in d's ledger. Other streams will wait for born, which may be
// zero, before they first use it. Between Enter and Leave, Track cannot fail.
func (o *Object) Track(d *Device, class Class, owner Owner, born Mark) error {
	mu := d.ShardLock(born.shard())
	mu.Lock()
	defer mu.Unlock()
	return o.TrackLocked(d, class, owner, born)
}

// TrackLocked is Track for a caller that holds the lock of the shard of born's stream.
func (o *Object) TrackLocked(d *Device, class Class, owner Owner, born Mark) error {
	o.dev, o.class, o.owner, o.born, o.home, o.shard = d, class, owner, born.seq, born, born.shard()
	return o.ledger().add(o)
}

func (o *Object) ledger() *shard { return &o.dev.ledger[o.shard] }

// Device returns the device whose ledger o is in.
func (o *Object) Device() *Device { return o.dev }

// Owner returns the thing tracked.
func (o *Object) Owner() Owner { return o.owner }

// Check returns an error if o has been closed.
func (o *Object) Check() error {
	l := o.ledger()
	l.mu.Lock()
	defer l.mu.Unlock()
	return o.usable(whileOpen)
}

func (o *Object) usable(how usage) error {
	if o.released || o.closed && how != whileHeld {
		return closed(o.class.String())
	}
	return nil
}

func (o *Object) stamp(s *Stream, seq uint64, how usage) error {
	l := o.ledger()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := o.usable(how); err != nil {
		return err
	}
	if s.capture != nil {
		if s.capture.keep(o) {
			o.pins++
		}
		return nil
	}
	if how == untilClosed {
		seq = forever
	}
	if !o.closed {
		o.stamped.Store(s.openInterval())
	}
	m := o.markOn(s)
	if m == nil {
		if o.others == nil {
			o.others = new([]Mark)
		}
		*o.others = append(slices.DeleteFunc(*o.others, Mark.Reached), Mark{s, seq})
		return nil
	}
	m.seq = max(m.seq, seq)
	return nil
}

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
	l := o.ledger()
	l.mu.Lock()
	defer l.mu.Unlock()
	return o.markOn(s) != nil
}

// Pending returns the end of the work queued so far that uses o.
func (o *Object) Pending() Fence {
	l := o.ledger()
	l.mu.Lock()
	defer l.mu.Unlock()
	return o.fence()
}

func (o *Object) fence() (f Fence) {
	if o.others == nil {
		f.add(resolve(o.home))
		return f
	}
	if o.home.seq != o.born { // else the others have waited for it
		f.add(resolve(o.home))
	}
	for _, m := range *o.others {
		f.add(resolve(m))
	}
	return f
}

// resolve ends an open-ended use at the present.
func resolve(m Mark) Mark {
	if m.seq == forever {
		return m.stream.Tail()
	}
	return m
}

// Hold puts off o's release until Drop. It fails if o has been closed.
func (o *Object) Hold() error { return o.hold(whileOpen) }

func (o *Object) hold(how usage) error {
	l := o.ledger()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := o.usable(how); err != nil {
		return err
	}
	o.holds++
	return nil
}

// With runs fn between Hold and Drop, provided that o has been tracked, as an
// object of the given class, and that its context is healthy.
func (o *Object) With(op string, class Class, fn func(*Device) error) error {
	if o.dev == nil {
		return Wrap(op, Unmade(class))
	}
	if err := o.Hold(); err != nil {
		return Wrap(op, err)
	}
	defer o.Drop()
	if err := o.dev.Health(); err != nil {
		return Wrap(op, err)
	}
	return Wrap(op, fn(o.dev))
}

// Fail has the next Wait return err on each stream that may be using o.
func (o *Object) Fail(err error) {
	for m := range o.Pending().Marks() {
		m.stream.failure.CompareAndSwap(nil, &err)
	}
}

// Drop ends a Hold. If that releases o, the Close that asked for it has already
// returned, and a failure is left for the device's hooks to make good.
func (o *Object) Drop() {
	l := o.ledger()
	l.mu.Lock()
	o.holds--
	_ = o.releaseAndUnlock(l)
}

// Unpin ends a graph's claim on o.
func (o *Object) Unpin() error {
	l := o.ledger()
	l.mu.Lock()
	o.pins--
	return o.releaseAndUnlock(l)
}

// Close refuses further use of o, and releases it as soon as nothing holds it.
func (o *Object) Close() error {
	l := o.ledger()
	l.mu.Lock()
	o.closed = true
	if o.stamped.Load() != 0 {
		o.stamped.Store(0)
	}
	return o.releaseAndUnlock(l)
}

func (o *Object) releaseAndUnlock(l *shard) error {
	if !o.closed || o.released || o.holds > 0 || o.pins > 0 && !l.sealed { // a closing device overrides graphs
		l.mu.Unlock()
		return nil
	}
	o.released = true
	fence := o.fence()
	l.remove(o)
	if s, ok := o.owner.(Shelver); ok && s.Shelve(o.shard, fence) {
		l.mu.Unlock()
		return nil
	}
	l.releases++
	l.mu.Unlock()
	defer l.finished.Add(1)
	if err := o.owner.Release(fence); err != nil {
		return Wrap("close "+o.class.String(), o.dev.UnlessLost(err))
	}
	return nil
}
