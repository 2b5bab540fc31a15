package core

import (
	"errors"
	"math"
)

// This file tracks which objects a capture uses, and where in its work each use ends.

// capturedObject is what a capture knows of an object that it uses.
type capturedObject struct {
	listed  bool  // in capture.uses
	refs    int32 // how many of its graph references are this graph's
	lastUse clock
}

// untilClosedEpoch stands for the epoch in which an object will be closed.
const untilClosedEpoch = math.MaxInt

// recordUse notes a use of o at the end of the stream's work, and reports whether
// that takes a new graph reference.
func (cp *capturingStream) recordUse(o *Object, how usage) (newRef bool) {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	if !cp.isDryRun() { // which must not allocate, and so lists an object again and again
		use := cp.extendUse(o, how)
		if use.listed {
			return false
		}
		use.listed = true
		use.refs++
	}
	cp.uses = append(cp.uses, o)
	return true
}

func (cp *capturingStream) extendUse(o *Object, how usage) *capturedObject {
	use := cp.objects[o]
	if use == nil {
		use = new(capturedObject)
		cp.objects[o] = use
	}
	epoch := cp.clock.get(cp.index)
	if how == untilClosed {
		epoch = untilClosedEpoch
	}
	use.lastUse.set(cp.index, max(epoch, use.lastUse.get(cp.index)))
	return use
}

// NoteCapturedUses notes that the work just captured on s uses objects whose graph
// references the caller keeps, one for each entry, and may later exchange for others.
func (s *Stream) NoteCapturedUses(uses []*Object) {
	s.capture.mu.Lock()
	defer s.capture.mu.Unlock()
	for _, o := range uses {
		s.capture.extendUse(o, whileHeld).refs++
	}
}

// CanOverwrite reports whether work that is captured on s from now on may overwrite
// the memory of o, a buffer that was made in this capture and has been closed. That
// is so if nothing but the graph has used o, and in every replay s is past those uses.
func (s *Stream) CanOverwrite(o *Object) bool {
	o.list.Lock()
	defer o.list.Unlock()
	cp := s.capture
	cp.mu.Lock()
	defer cp.mu.Unlock()
	use := cp.objects[o]
	usedOutside := o.others != nil || o.home.seq != o.allocSeq || o.holds > 0
	if use == nil || o.released || usedOutside || o.graphRefs != use.refs {
		return false
	}
	for i, epoch := range use.lastUse {
		if epoch == untilClosedEpoch {
			epoch = cp.streams[i].capture.clock.get(i)
			use.lastUse[i] = epoch
		}
		if epoch > cp.clock.get(i) {
			return false
		}
	}
	return true
}

// CloseWatcher is an Owner that is told when its object is closed while a graph or
// a capture keeps it from being released.
type CloseWatcher interface {
	ClosedInGraph()
}

// DropGraphRefs tells objects that a graph no longer needs them. Those that have
// been closed are released, unless something else still holds them.
func DropGraphRefs(uses []*Object) (err error) {
	for _, o := range uses {
		if dropErr := o.dropGraphRef(); dropErr != nil {
			err = errors.Join(err, dropErr)
		}
	}
	return err
}
