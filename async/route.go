package async

import (
	"cmp"
	"context"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/scatter"
)

const (
	// Starting a copy of up to this many bytes takes the driver longer than the copy
	// itself.
	shortCopySize = 256 << 10

	// Up to this many short copies, the driver is as fast as one launch of the scatter
	// kernel.
	maxCopiesWithoutKernel = 4
)

// route says what performs a copy: the driver or the scatter kernel.
type route uint8

const (
	routeDriver route = iota // a long copy, or one that a kernel could not reach
	routeEither              // the kernel, if there are enough of these
	routeKernel              // from host memory to host memory, where the driver would wait for the stream
)

// copyPlan is how a copy is made.
type copyPlan struct {
	via      route
	contexts copyContexts // for the driver
}

// routeOf returns the route of a copy on d between two spans of the same size.
func routeOf(d *core.Device, dst, src core.Span) route {
	onHost := dst.Host() != nil && src.Host() != nil
	switch {
	case !onHost && dst.Size() > shortCopySize, dst.CheckAccess(d) != nil, src.CheckAccess(d) != nil:
		return routeDriver
	case onHost:
		return routeKernel
	}
	return routeEither
}

// Preload loads the kernel that copies batches, and copies within host memory.
//
// Calling it is optional: the first such copy loads the kernel. But loading can wait
// for kernels that are running, so a server may prefer to do it at start-up.
func Preload(dev *driver.Device) error {
	const op = "load the copy kernel"
	d := bridge.CoreDevice(dev)
	if err := d.Check(op); err != nil {
		return err
	}
	_, err := scatter.Load(context.Background(), d)
	return cudaerr.Wrap(op, err)
}

// routeCounts counts the copies of an operation by route.
type routeCounts [routeKernel + 1]int

// kernel returns the scatter kernel, or nil if the driver would be as fast.
func (n routeCounts) kernel(ctx context.Context, d *core.Device) (*scatter.Kernel, error) {
	if !n.needKernel() {
		return nil, nil
	}
	return scatter.Load(ctx, d)
}

func (n routeCounts) needKernel() bool {
	return n[routeKernel] > 0 || n[routeEither] > maxCopiesWithoutKernel
}

// operations returns how many operations the copies put in the stream's queue.
func (n routeCounts) operations() int {
	if !n.needKernel() {
		return n[routeDriver] + n[routeEither]
	}
	return n[routeDriver] + scatter.Launches(n[routeEither]+n[routeKernel])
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
func (r *router) add(plan copyPlan, dst, src cu.DevicePtr, size int) {
	switch c := plan.contexts; {
	case r.err != nil:
	case plan.via != routeDriver && r.list != nil:
		r.err = r.list.Add(dst, src, size)
	case c.isPeer():
		r.err = r.table.MemcpyPeerAsync(r.context, dst, c.dst, src, c.src, size, r.stream)
	default:
		r.err = r.table.MemcpyAsync(cmp.Or(c.dst, r.context), dst, src, size, r.stream)
	}
}

func (r *router) flush() error {
	if r.err == nil && r.list != nil {
		r.err = r.list.Flush()
	}
	return r.err
}

// enqueueRouted queues the copies that fn adds, which n counts by route.
func enqueueRouted(ctx context.Context, op string, s *core.Stream, n routeCounts, uses []*core.Object, fn func(*router)) error {
	k, err := n.kernel(ctx, s.Device())
	if err != nil {
		return err
	}
	return s.EnqueueContext(ctx, op, n.operations(), func(t calls.Table, c cu.Context, h cu.Stream) error {
		r := newRouter(k, t, c, h)
		fn(&r)
		return r.flush()
	}, uses...)
}
