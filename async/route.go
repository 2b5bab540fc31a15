package async

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/scatter"
)

const (
	// A copy of up to this many bytes costs the driver more to start than to do.
	shortCopy = 256 << 10

	// So many short copies are as quick as one launch of the scatter kernel.
	fewCopies = 4
)

// route is what makes a copy: the driver or the scatter kernel.
type route uint8

const (
	byDriver route = iota // a long copy, or one that a kernel could not reach
	byEither              // the kernel, if there are enough of these
	byKernel              // from host memory to host memory, where the driver would wait for the stream
)

// routeOf returns the route of a copy on d between two spans of the same size.
func routeOf(d *core.Device, dst, src core.Span) route {
	onHost := dst.Host() != nil && src.Host() != nil
	switch {
	case !onHost && dst.Size() > shortCopy, dst.CheckReach(d) != nil, src.CheckReach(d) != nil:
		return byDriver
	case onHost:
		return byKernel
	}
	return byEither
}

// census counts the copies of an operation by route.
type census [byKernel + 1]int

// kernel returns the scatter kernel, or nil if the copies do as well without.
func (n census) kernel(d *core.Device) (*scatter.Kernel, error) {
	if n[byKernel] == 0 && n[byEither] <= fewCopies {
		return nil, nil
	}
	return scatter.Load(d)
}

// router queues copies by their routes, within one [core.Work]. Its first error
// stops it.
type router struct {
	table   calls.Table
	context cu.Context
	stream  cu.Stream
	list    *scatter.List
	err     error
}

func newRouter(k *scatter.Kernel, t calls.Table, c cu.Context, s cu.Stream) router {
	r := router{table: t, context: c, stream: s}
	if k != nil {
		r.list = k.NewList(t, c, s)
	}
	return r
}

// add adds a copy. Those between two calls of flush run in no particular order.
func (r *router) add(how route, dst, src cu.DevicePtr, size int) {
	switch {
	case r.err != nil:
	case how == byDriver || r.list == nil:
		r.err = r.table.MemcpyAsync(r.context, dst, src, size, r.stream)
	default:
		r.err = r.list.Add(dst, src, size)
	}
}

func (r *router) flush() error {
	if r.err == nil && r.list != nil {
		r.err = r.list.Flush()
	}
	return r.err
}

// enqueueRouted queues the copies that fn adds, of which n is the census.
func enqueueRouted(op string, s *core.Stream, n census, uses []*core.Object, fn func(*router)) error {
	k, err := n.kernel(s.Device())
	if err != nil {
		return err
	}
	return s.EnqueueHeld(op, func(t calls.Table, c cu.Context, h cu.Stream) error {
		r := newRouter(k, t, c, h)
		fn(&r)
		return r.flush()
	}, uses...)
}
