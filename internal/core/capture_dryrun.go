package core

import (
	"errors"
	"slices"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// A graph is updated by running again a function that it captured. A dry run does
// that without the driver, to learn the arguments of the function's launches.

// ErrDryRun is what queueing work in a dry run gives.
var ErrDryRun = errors.New("the graph has only kernel launches in this place")

// NewDryRun returns a stream that counts as being captured, but has no handle and
// refuses all work. It only collects the objects that are declared with [Stream.Use].
func (d *Device) NewDryRun(op string) (s *Stream, err error) {
	err = d.Call(op, func(calls.Table, cu.Context) error {
		s = &Stream{borrowed: true}
		(&capture{dryRun: s, ended: true}).addStream(d, s)
		return nil
	})
	return s, err
}

func (cp *capture) isDryRun() bool { return cp.dryRun != nil && cp.dryRun.capture.capture == cp }

// EndDryRun makes s ready for the next run. It appends what this one has used to
// uses, for the caller to give to [DropGraphRefs], and reports whether it asked for
// the stream's handle.
func (s *Stream) EndDryRun(uses []*Object) (_ []*Object, exposed bool) {
	cp := s.capture
	cp.mu.Lock()
	defer cp.mu.Unlock()
	uses = append(uses, cp.uses...)
	clear(cp.uses)
	cp.uses = cp.uses[:0]
	return uses, s.exposed.Swap(false)
}

// reopened holds the lists that Reopen has been given.
var reopened struct {
	sync.Mutex
	lists []*[]*Object
}

// Reopen lets objects that a graph keeps be used, even if they have been closed,
// until EndReopen. A captured function needs that to run again, because it may refer
// to buffers that were closed after its first run.
func Reopen(objects *[]*Object) {
	reopened.Lock()
	defer reopened.Unlock()
	reopened.lists = append(reopened.lists, objects)
}

// EndReopen undoes Reopen.
func EndReopen(objects *[]*Object) {
	reopened.Lock()
	defer reopened.Unlock()
	i := slices.Index(reopened.lists, objects)
	reopened.lists = slices.Delete(reopened.lists, i, i+1)
}

func (o *Object) isReopened() bool {
	reopened.Lock()
	defer reopened.Unlock()
	return slices.ContainsFunc(reopened.lists, func(list *[]*Object) bool { return slices.Contains(*list, o) })
}
