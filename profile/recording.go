package profile

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
)

// Recording is the GPU's work between [Profiler.Record] and [Recording.Stop].
//
// It costs one CUDA event for each operation, which marks the operation's end. The start
// is the end of the one before it on the stream, or the time at which it was queued if
// that is later. So an operation's time includes a gap of a few microseconds, and any
// time for which other streams kept it from the GPU.
type Recording struct {
	profiler *Profiler
	limits   limits
	clock    clock

	stopping chan struct{}  // closed to have the collector wait for what has been queued
	giveUp   chan struct{}  // closed to have it wait no longer
	complete chan struct{}  // closed once the results will not change
	released chan struct{}  // closed once the events have been destroyed
	adding   sync.WaitGroup // calls of add that have taken an event

	stopOnce, giveUpOnce, completeOnce sync.Once

	mu      sync.Mutex
	stopped bool
	length  time.Duration // once stopped
	tracks  map[*core.Stream]*track
	busy    map[*track]bool // those with operations that have not finished
	ranges  []*namedRange
	size    int // the operations and ranges that it has taken
	dropped [dropReasons]int
	spare   []cu.Event

	// These are final once complete is closed.
	frozen  bool
	results []timedTrack
	failure error
}

// track is the recorded work of one stream.
type track struct {
	id         uint32
	operations []*operation
	finished   int           // how many of them have their end
	ranges     []*namedRange // open now; replaced, never changed
	gap        bool          // work since the last operation is not in the recording
}

// RecordOption is an option of [Profiler.Record].
type RecordOption func(*limits)

type limits struct {
	operations int
	length     time.Duration
}

// MaxOperations limits a recording to n operations and ranges, each of which takes about
// 200 bytes. The default, which 0 also gives, is 500,000.
func MaxOperations(n int) RecordOption { return func(l *limits) { l.operations = n } }

// MaxDuration limits a recording to what is queued within d of its start. The default,
// which 0 also gives, is a minute.
func MaxDuration(d time.Duration) RecordOption { return func(l *limits) { l.length = d } }

const (
	defaultOperations = 500_000
	defaultLength     = time.Minute

	recordOp = "record"
)

var errRecording = cudaerr.Invalid("the profiler is already recording")

// Record starts timing all work that is queued on the GPU's streams, until the caller calls
// [Recording.Stop] or the recording reaches [MaxDuration] or [MaxOperations]. A Profiler makes one
// recording at a time.
func (p *Profiler) Record(options ...RecordOption) (*Recording, error) {
	if err := p.check(recordOp); err != nil {
		return nil, err
	}
	l := funcopt.Apply(options)
	if l.operations < 0 || l.length < 0 {
		return nil, cudaerr.Wrap(recordOp, cudaerr.Invalid("a limit is negative"))
	}
	r := &Recording{
		profiler: p, limits: limits{cmp.Or(l.operations, defaultOperations), cmp.Or(l.length, defaultLength)},
		stopping: make(chan struct{}), giveUp: make(chan struct{}), complete: make(chan struct{}), released: make(chan struct{}),
		tracks: map[*core.Stream]*track{}, busy: map[*track]bool{},
	}
	// Entering comes before the lock, which a closing device takes once all calls have left.
	err := p.dev.Call(recordOp, func(t calls.Table, c cu.Context) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.closed {
			return cudaerr.Closed("profiler")
		}
		if p.latest != nil {
			select {
			case <-p.latest.complete:
				<-p.latest.released
			default:
				return errRecording
			}
		}
		if err := r.start(t, c); err != nil {
			return err
		}
		p.latest = r
		p.recording.Store(r)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Stop ends the recording, and waits for the work in it to finish. If ctx ends first, or the
// GPU faults, Stop returns that error, and the recording still holds all that had finished.
func (r *Recording) Stop(ctx context.Context) error {
	const op = "stop recording"
	if r == nil || r.profiler == nil {
		return cudaerr.Wrap(op, errNoRecording)
	}
	if ctx == nil {
		return cudaerr.Wrap(op, core.ContextErr(ctx))
	}
	r.stop()
	select {
	case <-r.complete:
	case <-ctx.Done():
		r.giveUpOnce.Do(func() { close(r.giveUp) })
		r.finish(ctx.Err()) // the collector may be held up in the driver
	}
	return cudaerr.Wrap(op, r.failure)
}

var errNoRecording = cudaerr.Invalid("the recording is nil or did not come from Record")

func (r *Recording) stop() {
	r.stopOnce.Do(func() {
		r.profiler.recording.CompareAndSwap(r, nil)
		r.mu.Lock()
		r.stopped, r.length = true, min(r.clock.now(), r.limits.length)
		r.mu.Unlock()
		close(r.stopping)
	})
}

// stopNow ends the recording with what has finished, and returns once it holds nothing
// of the driver's.
func (r *Recording) stopNow() {
	r.stop()
	r.giveUpOnce.Do(func() { close(r.giveUp) })
	<-r.released
}

// checkComplete returns an error unless the results can be read.
func (r *Recording) checkComplete(op string) error {
	if r == nil || r.profiler == nil {
		return cudaerr.Wrap(op, errNoRecording)
	}
	select {
	case <-r.complete:
		return nil
	default:
		return cudaerr.Wrap(op, cudaerr.Invalid("the recording has not been stopped"))
	}
}

// trackOf returns the track of a stream, the ranges that are open on it, and whether work
// that is not in the recording may be in front of the next operation.
func (r *Recording) trackOf(s *core.Stream) (t *track, ranges []*namedRange, gap bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t = r.trackLocked(s)
	return t, t.ranges, t.gap
}

func (r *Recording) trackLocked(s *core.Stream) *track {
	t := r.tracks[s]
	if t == nil {
		t = &track{id: s.ID(), gap: true}
		if _, full := r.isFull(); !full && !r.stopped {
			r.tracks[s] = t
		}
	}
	return t
}

// isFull reports whether a limit has been reached, and which. r.mu is held.
func (r *Recording) isFull() (dropReason, bool) {
	if r.size >= r.limits.operations {
		return tooMany, true
	}
	return tooLate, r.clock.now() > r.limits.length
}

// add records an event after an operation that has just been queued, and puts the operation
// on its track, or else counts it as dropped. The stream's queue lock is held.
func (r *Recording) add(t calls.Table, c cu.Context, h cu.Stream, on *track, op *operation) {
	if !r.takeEvent(on, op) {
		return
	}
	defer r.adding.Done()
	err := t.EventRecord(c, op.event, h)
	r.mu.Lock()
	defer r.mu.Unlock()
	if on.gap = err != nil; err != nil {
		r.spare = append(r.spare, op.event)
		r.drop(op, notTimed)
		return
	}
	if r.frozen {
		r.drop(op, unfinished)
		return
	}
	on.operations, r.busy[on] = append(on.operations, op), true
}

func (r *Recording) takeEvent(on *track, op *operation) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	reason, full := r.isFull()
	switch {
	case r.stopped:
		return false
	case !full && (len(r.spare) == 0 || on.gap && op.kind != markerKind):
		reason = notTimed
	case !full:
		last := len(r.spare) - 1
		op.event, r.spare = r.spare[last], r.spare[:last]
		if op.kind != markerKind {
			r.size++
		}
		r.adding.Add(1)
		return true
	}
	on.gap = true
	r.drop(op, reason)
	return false
}

// dropReason is why something is not in a recording.
type dropReason int

const (
	tooMany dropReason = iota
	tooLate
	notTimed
	unfinished
	dropReasons
)

func (r *Recording) drop(op *operation, reason dropReason) {
	if op.kind != markerKind {
		r.dropped[reason]++
	}
}

// Dropped returns how many operations and ranges the recording lacks. Its outputs say why.
func (r *Recording) Dropped() (n int) {
	if r == nil {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, count := range r.dropped {
		n += count
	}
	return n
}

// notes returns the sentences that say what was dropped.
func (r *Recording) notes() (notes []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for reason, why := range [dropReasons]string{
		tooMany:    fmt.Sprintf("the recording holds at most %d", r.limits.operations),
		tooLate:    fmt.Sprintf("the recording lasts at most %v", r.limits.length),
		notTimed:   "no event was to be had for timing them",
		unfinished: "they had not finished when the recording ended",
	} {
		if n := r.dropped[reason]; n > 0 {
			notes = append(notes, fmt.Sprintf("dropped %d operations: %s", n, why))
		}
	}
	return notes
}
