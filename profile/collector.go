package profile

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// A recording's collector is the goroutine that reads the times of finished operations.
// It also creates the events, so that queueing work never has to.

const (
	collectEvery = 5 * time.Millisecond

	// spareEvents is more than a program can queue between two rounds of the collector.
	spareEvents = 4096
)

// start readies the recording, and starts its collector. The caller is within the device.
func (r *Recording) start(t calls.Table, c cu.Context) error {
	// An urgent stream is the least likely to share a hardware queue with a busy one.
	_, greatest, err := t.CtxGetStreamPriorityRange(c)
	if err != nil {
		return err
	}
	if r.clock.stream, err = r.profiler.dev.NewStream(greatest); err != nil {
		return err
	}
	k := &collector{Recording: r, table: t, context: c}
	err = k.createEvents()
	if r.clock.start = time.Now(); err == nil {
		err = k.readClock()
	}
	if err != nil {
		k.release()
		return err
	}
	go k.run()
	return nil
}

// collector may use its table until it closes released, because the profiler's hook waits
// for that before the device lets go of the context.
type collector struct {
	*Recording
	table   calls.Table
	context cu.Context
	events  []cu.Event // all that it has created
}

func (k *collector) run() {
	defer k.release()
	ticker := time.NewTicker(collectEvery)
	defer ticker.Stop()
	for stopping := k.stopping; ; {
		last := false
		select {
		case <-ticker.C:
		case <-stopping:
			stopping = nil
			k.adding.Wait()
			ticker.Reset(collectEvery / 10)
		case <-k.giveUp:
			last = true
		}
		pending, err := k.collect()
		if err == nil && stopping != nil && !last && k.clock.now() <= k.limits.length {
			err = errors.Join(k.createEvents(), k.readClock())
		}
		if err != nil || last || stopping == nil && pending == 0 {
			k.stop()
			k.finish(k.profiler.dev.Wrap(recordOp, err))
			return
		}
	}
}

func (k *collector) createEvents() error {
	k.mu.Lock()
	missing := min(spareEvents, 2*(k.limits.operations-k.size)+2) - len(k.spare)
	k.mu.Unlock()
	for range missing {
		e, err := k.table.EventCreate(k.context, 0)
		if err != nil {
			return err
		}
		k.events = append(k.events, e)
		k.giveBack(e)
	}
	return nil
}

func (k *collector) giveBack(e cu.Event) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.spare = append(k.spare, e)
}

// readClock begins a reading of the clock, unless one is pending.
func (k *collector) readClock() (err error) {
	if k.clock.pending != 0 {
		return nil
	}
	if k.clock.spare == 0 {
		if k.clock.spare, err = k.table.EventCreate(k.context, 0); err != nil {
			return err
		}
		k.events = append(k.events, k.clock.spare)
	}
	if err := k.clock.beginReading(); !errors.Is(err, cudaerr.ErrClosed) {
		return err
	}
	return nil // the device is closing, and will stop the recording
}

// collect reads the end of every operation that has finished, and returns how many have not.
func (k *collector) collect() (pending int, err error) {
	reading, err := k.clock.endReading(k.table, k.context)
	if err != nil {
		return 0, err
	}
	type work struct {
		track      *track
		operations []*operation
	}
	var todo []work
	k.mu.Lock()
	if reading != nil && !k.frozen {
		k.clock.readings = append(k.clock.readings, *reading)
	}
	for t := range k.busy {
		todo = append(todo, work{t, t.operations[t.finished:]})
	}
	k.mu.Unlock()

	for _, w := range todo {
		ends, err := k.ends(w.operations)
		if err != nil {
			return 0, err
		}
		pending += len(w.operations) - len(ends)
		k.noteEnds(w.track, ends)
	}
	return pending, nil
}

// ends returns the GPU's times of those of a stream's operations that have finished.
func (k *collector) ends(operations []*operation) (ends []time.Duration, err error) {
	if k.clock.latest == 0 {
		return nil, nil
	}
	// A stream's work ends in order, so a few queries find how far it has got.
	finished := sort.Search(len(operations), func(i int) bool {
		done, queryErr := k.table.EventQuery(k.context, operations[i].event)
		err = cmp.Or(err, queryErr)
		return !done
	})
	for i := 0; i < finished && err == nil; i++ {
		var end time.Duration
		end, err = k.clock.gpuTime(k.table, k.context, operations[i].event)
		ends = append(ends, end)
	}
	return ends, err
}

func (r *Recording) noteEnds(t *track, ends []time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.frozen {
		return
	}
	for _, end := range ends {
		op := t.operations[t.finished]
		op.end, r.spare = end, append(r.spare, op.event)
		t.finished++
	}
	if t.finished == len(t.operations) {
		delete(r.busy, t)
	}
}

// finish makes the results final, with the operations that have their end by now.
func (r *Recording) finish(failure error) {
	r.completeOnce.Do(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.frozen, r.failure = true, failure
		for _, t := range r.tracks {
			for _, op := range t.operations[t.finished:] {
				r.drop(op, unfinished)
			}
			r.results = append(r.results, r.timeTrack(t))
		}
		slices.SortFunc(r.results, func(a, b timedTrack) int { return cmp.Compare(a.id, b.id) })
		close(r.complete)
	})
}

// timedTrack is a stream's operations that have a start and an end.
type timedTrack struct {
	id         uint32
	operations []*operation
}

func (r *Recording) timeTrack(t *track) timedTrack {
	timed := timedTrack{id: t.id}
	for i, op := range t.operations[:t.finished] {
		if op.kind != markerKind { // so there is an operation or a marker before it
			op.start = min(max(t.operations[i-1].end, r.clock.toGPU(op.queued)), op.end)
			timed.operations = append(timed.operations, op)
		}
	}
	return timed
}

// release destroys the events. A failure only leaves one to the context.
func (k *collector) release() {
	defer close(k.released)
	k.adding.Wait()
	_ = k.clock.stream.Close()
	for _, e := range k.events {
		_ = k.table.EventDestroy(k.context, e)
	}
}
