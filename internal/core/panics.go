package core

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// This file carries a panic from a kernel written in Go to the next wait.
//
// Each launch of such a kernel is given a panic record in pinned host memory, where
// the first thread to panic describes why. A record is an Object like any buffer, so
// a graph that captures the launch keeps it. Every stream that queues work with a
// record watches it until that work is done, and so learns of its panic.

// PanicRecordSize is the size of a panic record. Its first word is its state, and
// the rest is for whoever asked for the record to interpret.
const PanicRecordSize = 64

const (
	panicComplete  = 2 // the state once a thread has filled in the record
	recordsPerPage = 1024
)

// PanicDecoder turns a complete record into an error.
type PanicDecoder func([PanicRecordSize]byte) error

// panicPool has the records of one context. Its lock also guards the fields of
// those records, and of streamPanics, that are not atomic, and Device.panics.
type panicPool struct {
	mu      sync.Mutex
	closed  bool // the memory is gone
	free    []panicMemory
	records []*panicRecord // in use, or waiting for their last kernels

	growing sync.Mutex // held while the driver is asked for a page
}

type panicMemory struct {
	host *[PanicRecordSize]byte
	addr cu.DevicePtr
}

type panicRecord struct {
	object Object
	panicMemory
	pool     *panicPool
	decode   PanicDecoder
	home     *Stream
	watchers []watcher
	decoded  *kernelPanic // what it holds, once that has been seen

	// released is set when the object is: nothing can queue work with it any more.
	released atomic.Pointer[Fence]
}

// watcher is a stream with uses of a record that have not been checked.
type watcher struct {
	stream *Stream
	launchRange
}

func (w watcher) finished() bool { return Mark{w.stream, w.last}.Reached() }

// streamPanics is a stream's part in this.
type streamPanics struct {
	pool    atomic.Pointer[panicPool]   // nil until the stream has had to do with a record
	current atomic.Pointer[panicRecord] // for the next launch
	own     []*panicRecord              // more than one if a panic came while later kernels ran
	watched []*panicRecord
	pending []pendingPanic // for its waits to report
}

var panicPools = NewPerDevice(func(owner *Device) (*panicPool, error) {
	p := new(panicPool)
	return p, owner.RetryOutOfMemory(func() error { return p.grow(owner) })
})

// ReservePanicRecords pins the memory for panic records now, so that a launch need not.
func (d *Device) ReservePanicRecords() error {
	_, err := panicPools.Get(d.ContextOwner())
	return err
}

func (p *panicPool) grow(owner *Device) error {
	return owner.Call("pin memory for panics", func(t calls.Table, c cu.Context) error {
		page, err := t.MemHostAlloc(c, recordsPerPage*PanicRecordSize, calls.HostDeviceMap)
		if err != nil {
			return err
		}
		base, err := t.MemHostGetDevicePointer(c, page)
		if err != nil {
			_ = t.MemFreeHost(c, page) // the first error says more
			return err
		}
		owner.OnClose(Suppliers, func() error {
			p.mu.Lock()
			for _, r := range p.records {
				r.report() // for the waits that have yet to return
			}
			p.closed = true
			p.mu.Unlock()
			return t.MemFreeHost(c, page)
		})
		clear(page)
		p.mu.Lock()
		defer p.mu.Unlock()
		for at := 0; at < len(page); at += PanicRecordSize {
			p.free = append(p.free, panicMemory{(*[PanicRecordSize]byte)(page[at:]), base + cu.DevicePtr(at)})
		}
		return nil
	})
}

// PanicRecord returns the record to pass to the next kernel on s.
func (s *Stream) PanicRecord(decode PanicDecoder) (Ref, error) {
	if s.capture != nil && s.capture.dryRun != nil {
		s = s.capture.dryRun // so that every run of an updatable function passes the same record
	}
	r := s.panics.current.Load()
	if r == nil {
		var err error
		if r, err = s.replacePanicRecord(decode); err != nil {
			return Ref{}, err
		}
	}
	return Ref(NewSpan(&r.object, r.addr, PanicRecordSize)), nil
}

// replacePanicRecord gives s a record that holds no panic.
func (s *Stream) replacePanicRecord(decode PanicDecoder) (*panicRecord, error) {
	owner := s.dev.ContextOwner()
	p, err := panicPools.Get(owner)
	if err != nil {
		return nil, err
	}
	p.growing.Lock()
	defer p.growing.Unlock()
	if r := p.reuse(s); r != nil {
		return r, nil
	}
	if err := p.replenish(owner); err != nil {
		return nil, err
	}
	r := &panicRecord{pool: p, decode: decode, home: s}
	if err := r.object.Track(s.dev, PanicRecord, r, Mark{}); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.free) - 1
	r.panicMemory, p.free = p.free[last], p.free[:last]
	p.records, s.panics.own = append(p.records, r), append(s.panics.own, r)
	s.panics.current.Store(r)
	return r, nil
}

// reuse makes one of the stream's own records current, if one is empty.
func (p *panicPool) reuse(s *Stream) *panicRecord {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range s.panics.own {
		if !p.closed && atomic.LoadUint32(r.state()) == 0 {
			s.panics.current.Store(r)
			return r
		}
	}
	return nil
}

// replenish makes sure that a record is free. It takes back those of streams and
// graphs that have ended only when none is, so that closing them costs nothing.
func (p *panicPool) replenish(owner *Device) error {
	p.mu.Lock()
	if len(p.free) > 0 {
		p.mu.Unlock()
		return nil
	}
	records := slices.Clone(p.records)
	p.mu.Unlock()

	var kept, ended []*panicRecord
	for _, r := range records {
		if r.home.Closed() {
			_ = r.object.Close() // its Release cannot fail
		}
		if after := r.released.Load(); after != nil && after.Done() {
			ended = append(ended, r)
		} else {
			kept = append(kept, r)
		}
	}

	p.mu.Lock()
	p.records = kept
	for _, r := range ended {
		r.report()
		for len(r.watchers) > 0 {
			r.unwatch(r.watchers[0].stream)
		}
		r.reset()
		p.free = append(p.free, r.panicMemory)
	}
	p.mu.Unlock()
	if len(ended) > len(records)/4 {
		return nil
	}
	return p.grow(owner) // or the next few streams would search again
}

// Release implements [Owner].
func (r *panicRecord) Release(after Fence) error {
	r.released.Store(&after)
	return nil
}

// state is written by the GPU. A record is aligned to its size, so the word is too.
func (r *panicRecord) state() *uint32 { return (*uint32)(unsafe.Pointer(r.host)) }

// watch notes that the work up to a mark uses r.
func (r *panicRecord) watch(use Mark) {
	use.stream.panics.pool.Store(r.pool)
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.watchLocked(use)
}

func (r *panicRecord) watchLocked(use Mark) {
	s := use.stream
	if i := r.watcher(s); i >= 0 {
		r.watchers[i].last = use.seq
		return
	}
	// A long-lived graph must not keep every stream that has ever replayed it, nor blame
	// s for a panic on one of those.
	for {
		i := slices.IndexFunc(r.watchers, func(w watcher) bool { return w.stream.Closed() && w.finished() })
		if i < 0 {
			break
		}
		r.check(r.watchers[i].stream)
	}
	r.watchers, s.panics.watched = append(r.watchers, watcher{s, launchRange{use.seq, use.seq}}), append(s.panics.watched, r)
}

func (r *panicRecord) watcher(s *Stream) int {
	return slices.IndexFunc(r.watchers, func(w watcher) bool { return w.stream == s })
}

func (r *panicRecord) unwatch(s *Stream) {
	r.watchers = slices.DeleteFunc(r.watchers, func(w watcher) bool { return w.stream == s })
	s.panics.watched = slices.DeleteFunc(s.panics.watched, func(other *panicRecord) bool { return other == r })
}

// report passes r's panic, if it has one, to every stream whose work may have caused it.
func (r *panicRecord) report() (panicked bool) {
	if r.pool.closed || atomic.LoadUint32(r.state()) != panicComplete {
		return false
	}
	if r.decoded == nil {
		r.decoded = &kernelPanic{err: r.decode(*r.host)}
	}
	for _, w := range r.watchers {
		w.stream.addPending(r.decoded, w.launchRange)
	}
	return true
}

func (r *panicRecord) reset() {
	if r.decoded = nil; !r.pool.closed {
		atomic.StoreUint32(r.state(), 0)
	}
}

// inheritPanics makes s, which now follows all the work of branch, report its panics.
func (s *Stream) inheritPanics(branch *Stream) {
	p := branch.panics.pool.Load()
	if p == nil {
		return
	}
	s.panics.pool.Store(p)
	p.mu.Lock()
	defer p.mu.Unlock()
	joined := s.Tail()
	for len(branch.panics.watched) > 0 {
		r := branch.panics.watched[0]
		r.watchLocked(joined) // first, so that the record is never taken to be idle
		r.unwatch(branch)
	}
	for _, pending := range branch.panics.pending {
		s.addPending(pending.kernelPanic, launchRange{joined.seq, joined.seq})
	}
}

// check looks at r for s, and ends the watches that have nothing more to see.
func (r *panicRecord) check(s *Stream) {
	// Progress is read before the record, so that a panic cannot slip in between.
	finished := r.watchers[r.watcher(s)].finished()
	idle := !slices.ContainsFunc(r.watchers, func(w watcher) bool { return !w.finished() })
	switch panicked := r.report(); {
	case panicked && idle:
		r.reset()
		for len(r.watchers) > 0 {
			r.unwatch(r.watchers[0].stream)
		}
		return
	case panicked:
		// Threads that still run must go on seeing the panic, or they could wait for
		// ever for the one that ended. So it stays, and new launches get another record.
		r.home.panics.current.CompareAndSwap(r, nil)
	}
	if finished {
		r.unwatch(s)
	}
}
