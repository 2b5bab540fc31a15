package sim

import (
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
)

// Objects counts driver objects by kind.
type Objects struct {
	Contexts int
	Streams  int
	Events   int
	Modules  int
	Graphs   int // captured or instantiated
	Pools    int

	Allocations int   // device, pool, managed and pinned memory, and registered ranges
	DeviceBytes int64 // in device, pool and managed allocations
	PinnedBytes int64 // in pinned allocations and registered ranges

	Physical     int // handles from MemCreate and MemImportFromShareableHandle
	Reservations int // address ranges
	Mappings     int // from MemMap and IpcOpenMemHandle
}

// String lists the counts that are not zero.
func (n Objects) String() string {
	var parts []string
	v := reflect.ValueOf(n)
	for i := range v.NumField() {
		if count := v.Field(i).Int(); count != 0 {
			parts = append(parts, fmt.Sprintf("%s:%d", v.Type().Field(i).Name, count))
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// Live counts the objects that have been made and not released. Those destroyed
// along with a healthy context stay counted, so that releasing it hides no leak.
// Those of a faulted context do not, since a program cannot release them.
func (s *Sim) Live() Objects {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.leaked
	for _, o := range s.objects {
		o.count(&n)
	}
	for _, r := range s.regions {
		r.count(&n)
	}
	for _, d := range s.devices {
		if d.primary != nil {
			n.Contexts++
		}
	}
	return n
}

// An object is something that a handle names.
type object interface {
	owner() *context
	count(*Objects)
	// discard releases what the object holds. It is called when its handle is removed.
	discard(*Sim)
}

// owned is embedded in every object.
type owned struct{ ctx *context }

func (o owned) owner() *context { return o.ctx }
func (owned) count(*Objects)    {}
func (owned) discard(*Sim)      {}

var lastHandle atomic.Uintptr

// newHandle returns a handle that is unique in the process, so neither a stale handle nor one
// from another simulator can name a live object.
func newHandle() uintptr { return 0x1000 + lastHandle.Add(1) }

func (s *Sim) add(o object) uintptr {
	h := newHandle()
	s.objects[h] = o
	return h
}

func (s *Sim) remove(h uintptr) {
	o := s.objects[h]
	delete(s.objects, h)
	o.discard(s)
}

// find resolves a handle, which must belong to x unless x is nil.
func find[T object](s *Sim, x *context, what string, h uintptr) (T, error) {
	o, ok := s.objects[h].(T)
	switch {
	case !ok:
		return o, s.violate(cu.ErrorInvalidHandle, "%s %#x was destroyed or never made", what, h)
	case x != nil && o.owner() != x:
		return o, s.violate(cu.ErrorInvalidHandle, "%s %#x belongs to device %d, but the context of device %d is current",
			what, h, o.owner().dev.ordinal, x.dev.ordinal)
	}
	return o, nil
}

// enterWith is enter for a call on one object of the context.
func enterWith[T object](s *Sim, call string, c cu.Context, what string, h uintptr) (T, error) {
	x, err := s.enter(call, c)
	if err != nil {
		var none T
		return none, err
	}
	return find[T](s, x, what, h)
}

// destroy implements a driver call that only destroys an object.
func destroy[T object](s *Sim, call string, c cu.Context, what string, h uintptr) error {
	_, err := enterWith[T](s, call, c, what, h)
	defer s.leave()
	if err == nil {
		s.remove(h)
	}
	return err
}
