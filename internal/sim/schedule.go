package sim

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
)

// work is something that a stream does. It never changes, so a graph can queue
// it many times.
type work struct {
	what        string
	regions     []*region // the memory that it uses
	module      *module
	interpreted bool // it is a kernel that ends when its context faults

	// run does the work, without the lock. An error faults the context.
	run func(*op) error
	// retire runs under the lock once the work has run, or has been dropped after a fault.
	retire func()
}

// op is work in a stream's queue.
type op struct {
	*work  // nil once done
	stream *stream
	seq    uint64
	due    time.Time // when it runs even if nothing waits for it
	after  *op       // the work in another stream that it waits for

	found   map[*region]bool // memory that its kernel looked up while running
	running bool
	done    bool
	doneAt  time.Time
	signal  chan struct{} // made for the first waiter, closed when done

	// These are for the race detector, which orders a load after the store that
	// it follows: work comes after its queueing, and before whoever sees it done.
	queued, ran atomic.Bool
}

// Work that nothing waits for starts after a random delay in this range. One
// time in eagerOneIn there is no delay.
const (
	minLag, maxLag = 500 * time.Microsecond, 2 * time.Millisecond
	eagerOneIn     = 16
)

// submit adds w to the stream, or to the graph that the stream is capturing.
func (s *Sim) submit(st *stream, w *work) error {
	if st.capture != nil {
		return st.capture.add(st, w)
	}
	s.enqueue(st, w, nil)
	return nil
}

func (s *Sim) enqueue(st *stream, w *work, after *op) *op {
	if !st.ctx.busy[st] {
		st.ctx.busy[st] = true
		st.lag = 0
		if st.rand.IntN(eagerOneIn) > 0 {
			st.lag = minLag + time.Duration(st.rand.Int64N(int64(maxLag-minLag)))
		}
		jobs, results := make(chan job), make(chan struct{})
		go s.schedule(st, jobs, results)
		go s.execute(st, jobs, results)
	}
	st.issued++
	o := &op{work: w, stream: st, seq: st.issued, due: time.Now().Add(st.lag), after: after}
	for _, r := range w.regions {
		r.queued++
	}
	if w.module != nil {
		w.module.queued++
	}
	st.queue = append(st.queue, o)
	o.queued.Store(true)
	return o
}

// demand makes the stream run its work up to o without further delay.
func (o *op) demand() {
	if st := o.stream; o.seq > st.wanted {
		st.wanted = o.seq
		select {
		case st.wake <- struct{}{}:
		default:
		}
	}
}

func (o *op) finished() <-chan struct{} {
	if o.signal == nil {
		o.signal = make(chan struct{})
	}
	return o.signal
}

// poll reports whether o is done, and otherwise gives it a chance to run.
func (s *Sim) poll(o *op) bool {
	if o.done {
		o.ran.Load()
		return true
	}
	o.demand()
	s.unlocked(runtime.Gosched)
	return false
}

// await blocks until o is done or its context has faulted.
func (s *Sim) await(o *op) error {
	x := o.stream.ctx
	s.block(o, x)
	o.ran.Load()
	return x.err
}

// block waits until o is done or x has faulted.
func (s *Sim) block(o *op, x *context) {
	if o.done {
		return
	}
	o.demand()
	finished := o.finished()
	s.unlocked(func() {
		select {
		case <-finished:
		case <-x.faulted:
		}
	})
}

// job is what execute needs of an op, copied so that it reads no bookkeeping.
type job struct {
	op, after *op
	run       func(*op) error
}

// schedule takes a stream's work in order, until there is none.
func (s *Sim) schedule(st *stream, jobs chan<- job, results <-chan struct{}) {
	defer unordered(func() { close(jobs) })
	s.mu.Lock()
	defer s.mu.Unlock()
	x := st.ctx
	for len(st.queue) > 0 {
		o := st.queue[0]
		s.waitUntilDue(o)
		if o.after != nil {
			s.block(o.after, x)
		}
		if x.err == nil {
			s.checkMemory(o)
		}
		if x.err == nil {
			j := job{o, o.after, o.run}
			o.start()
			s.unlocked(func() { unordered(func() { jobs <- j; <-results }) })
		}
		s.finish(o)
		st.queue[0] = nil
		st.queue = st.queue[1:]
	}
	delete(x.busy, st)
}

// waitUntilDue waits until o is asked for or due.
func (s *Sim) waitUntilDue(o *op) {
	st := o.stream
	for o.seq > st.wanted && st.ctx.err == nil {
		left := time.Until(o.due)
		if s.cfg.BatchesWork {
			left = time.Hour
		}
		if left <= 0 {
			return
		}
		s.unlocked(func() {
			timer := time.NewTimer(left)
			defer timer.Stop()
			select {
			case <-timer.C:
			case <-st.wake:
			case <-st.ctx.faulted:
			}
		})
	}
}

// checkMemory faults the context if o is about to run and its memory does not exist.
func (s *Sim) checkMemory(o *op) {
	s.call = o.what
	for _, r := range o.regions {
		switch {
		case r.freed:
			o.stream.ctx.fail(s.violate(cu.ErrorIllegalAddress, "%v was freed before this work ran", r))
		case r.allocOp != nil && !r.allocOp.done:
			o.stream.ctx.fail(s.violate(cu.ErrorIllegalAddress, "%v is used before its stream has allocated it", r))
		}
	}
}

func (o *op) start() {
	o.running = true
	for _, r := range o.regions {
		r.running++
	}
}

func (s *Sim) finish(o *op) {
	release := func(r *region) {
		r.queued--
		r.running -= flag(o.running)
		r.releaseIfUnused()
	}
	for _, r := range o.regions {
		release(r)
	}
	for r := range o.found {
		release(r)
	}
	if o.module != nil {
		o.module.queued--
	}
	if o.retire != nil {
		o.retire()
	}
	o.work, o.after, o.found = nil, nil, nil
	o.running, o.done, o.doneAt = false, true, time.Now()
	if o.signal != nil {
		close(o.signal)
	}
	s.stopped.Broadcast()
}

// execute runs a stream's work. It is a goroutine apart from schedule, fed over
// channels that the race detector does not see, because the lock would order it
// after and before everything that the host does.
func (s *Sim) execute(st *stream, jobs <-chan job, results chan<- struct{}) {
	for {
		var j job
		unordered(func() { j = <-jobs })
		if j.op == nil {
			return
		}
		s.runJob(st, j, results)
	}
}

func (s *Sim) runJob(st *stream, j job, results chan<- struct{}) {
	j.op.queued.Load()
	st.ran.Load()
	if j.after != nil {
		j.after.ran.Load()
	}
	err := errGoexit
	defer func() {
		if err != nil {
			s.mu.Lock()
			st.ctx.fail(err)
			s.mu.Unlock()
		}
		j.op.ran.Store(true)
		st.ran.Store(true)
		unordered(func() { results <- struct{}{} })
	}()
	if j.run == nil {
		err = nil
	} else {
		err = j.run(j.op)
	}
}

// errGoexit is the fault left by work that ends its goroutine, as t.Fatal does.
var errGoexit = explain(cu.ErrorLaunchFailed, "a kernel or host function called runtime.Goexit")

// faultOf turns a kernel's panic into a fault. A cu.Result keeps its code.
func faultOf(kernel string, panicked any) error {
	var code cu.Result
	if err, ok := panicked.(error); ok && errors.As(err, &code) && code != cu.Success {
		return fmt.Errorf("%w in simulated kernel %s", err, kernel)
	}
	return explain(cu.ErrorIllegalAddress, "kernel %s panicked: %v", kernel, panicked)
}
