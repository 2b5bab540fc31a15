package core

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// This file decides which wait reports a panic that a record has shown.
//
// A record does not say which of the launches that shared it panicked, and it keeps only
// the first panic. So all those launches are suspect. A wait for any of them reports the
// panic, and the first wait for all of them removes it. Closing the device reports the
// panics that no wait has.

// maxKeptPanics bounds the panics that a stream or a device keeps apart.
const maxKeptPanics = 16

// kernelPanic is one decoded panic. The pool's lock guards it.
type kernelPanic struct {
	err       error
	reported  bool    // by a wait on any stream
	omittedBy *Device // the device that had no room to keep it, and counts it instead
}

func (k *kernelPanic) markReported() {
	if k.omittedBy != nil {
		k.omittedBy.omittedPanics--
	}
	k.reported, k.omittedBy = true, nil
}

// launchRange has the sequence numbers of the first and the last use of a record on a
// stream. Only the first use after each checkpoint counts, and stands for those after it.
type launchRange struct{ first, last uint64 }

// pendingPanic is a panic that a stream has yet to remove, with its suspect launches.
type pendingPanic struct {
	*kernelPanic
	launchRange
}

// addPending leaves a panic for the waits on s. The pool's lock is held.
func (s *Stream) addPending(k *kernelPanic, suspects launchRange) {
	pending := s.panics.pending
	i := slices.IndexFunc(pending, func(p pendingPanic) bool { return p.kernelPanic == k })
	switch {
	case i < 0 && len(pending) < maxKeptPanics:
		s.panics.pending = append(s.panics.pending, pendingPanic{k, suspects})
		s.dev.keepUntilReported(k)
		return
	case i < 0:
		i = len(pending) - 1 // an earlier panic stands for this one
	}
	pending[i].launchRange = launchRange{min(pending[i].first, suspects.first), max(pending[i].last, suspects.last)}
}

// TakePanic returns, once, the panic of a kernel in the work that s has finished.
// Whatever has waited for s on a user's behalf calls it.
func (s *Stream) TakePanic() error { return Mark{s, math.MaxUint64}.TakePanic() }

// TakePanic returns the panic of a kernel that may be before m, which has been reached.
// If the kernel may also be after m, the panic stays for a later wait to report too.
func (m Mark) TakePanic() error { return m.findPanic(true) }

// Panic is [Mark.TakePanic] that leaves the panic there, and does not count as reporting it.
func (m Mark) Panic() error { return m.findPanic(false) }

func (m Mark) findPanic(take bool) error {
	s := m.stream
	if s == nil {
		return nil
	}
	if err := m.findAbort(take); err != nil {
		return err
	}
	p := s.panics.pool.Load()
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.checkRecords()
	var found pendingPanic
	for _, next := range s.panics.pending {
		if next.first <= m.seq && (found.kernelPanic == nil || next.goesBefore(found)) {
			found = next
		}
	}
	if found.kernelPanic == nil {
		return nil
	}
	if take {
		found.markReported()
		s.panics.pending = slices.DeleteFunc(s.panics.pending, func(other pendingPanic) bool {
			covered := other.last <= m.seq
			if covered {
				other.markReported() // a wait's first panic stands for the rest
			}
			return covered
		})
	}
	return found.err
}

// goesBefore prefers a panic that nobody has heard of, and then the earlier.
func (p pendingPanic) goesBefore(other pendingPanic) bool {
	if p.reported != other.reported {
		return other.reported
	}
	return p.first < other.first
}

// checkRecords looks at every record that s watches. The pool's lock is held.
func (s *Stream) checkRecords() {
	for _, r := range slices.Backward(s.panics.watched) {
		r.check(s)
	}
}

// SkipPanics keeps later waits on s, which is idle, from reporting the panics of its work
// so far. They are left for the device's Close.
func (s *Stream) SkipPanics() {
	_ = Mark{s, math.MaxUint64}.findAbort(true) // its communicator still says why
	if p := s.panics.pool.Load(); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.checkRecords()
		s.panics.pending = nil
	}
}

// keepUntilReported keeps a panic for Close, or only counts it if d has enough. The pool's
// lock is held.
func (d *Device) keepUntilReported(k *kernelPanic) {
	d.panics = slices.DeleteFunc(d.panics, func(other *kernelPanic) bool { return other.reported })
	switch {
	case k.reported || k.omittedBy != nil || slices.Contains(d.panics, k):
	case len(d.panics) < maxKeptPanics:
		d.panics = append(d.panics, k)
	default:
		k.omittedBy = d
		d.omittedPanics++
	}
}

// unreportedPanics returns the panics on d's streams, which have all finished, that no wait
// has reported. A wait that has yet to return still gets them too.
func (d *Device) unreportedPanics() error {
	p := panicPools.Peek(d.ContextOwner())
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.records {
		r.report()
	}
	var errs []error
	for _, k := range d.panics {
		if !k.reported {
			errs = append(errs, fmt.Errorf("no wait reported this panic: %w", k.err))
		}
	}
	if d.omittedPanics > 0 {
		errs = append(errs, fmt.Errorf("further panics of kernels that no wait reported: %d", d.omittedPanics))
	}
	return errors.Join(errs...)
}
