package blas

import (
	"cmp"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Mul queues c = a·b on s. Any of the three may be a transpose or a block. c must not
// overlap a or b, though they may be blocks of one matrix.
//
// The first product of each shape on a GPU chooses a kernel and may load it, which can wait
// for running work. Later ones allocate no Go memory. A kernel that needs a
// workspace takes it from the device's [alloc.DefaultCache].
func Mul[Out Output, In Input](s *driver.Stream, c Matrix[Out], a, b Matrix[In], options ...Option) error {
	p := product{op: "multiply matrices", c: c.v, a: a.v, b: b.v}
	return p.run(s, options)
}

// MulBatch queues c[i] = a[i]·b[i] for each i, as [Mul] does. The batches have the same
// length. The matrices of c lie one after another or side by side, and do not overlap.
func MulBatch[Out Output, In Input](s *driver.Stream, c Batch[Out], a, b Batch[In], options ...Option) error {
	p := product{op: "multiply batches", c: c.v, a: a.v, b: b.v}
	return p.run(s, options)
}

// MulVec queues y = a·x, as [Mul] does. For x·a, pass a.T().
func MulVec[Out Output, In Input](s *driver.Stream, y Vector[Out], a Matrix[In], x Vector[In], options ...Option) error {
	// The vectors are stored as rows, so this is the row y = x·aᵀ.
	a.v.transposed = !a.v.transposed
	p := product{op: "multiply matrix by vector", c: y.v, a: x.v, b: a.v, ofVector: true}
	return p.run(s, options)
}

// A product is one call: c = activation(alpha·a·b + beta·c + bias).
type product struct {
	op       string
	ofVector bool // for messages: c is y, a is x, and b is the transpose of the user's a

	c, a, b, bias view
	hasBias       bool
	tf32          bool
	activation    calls.Activation
	alpha, beta   float64
}

func (p *product) run(public *driver.Stream, options []Option) (err error) {
	s := bridge.CoreStream(public)
	// A capture that other code began is refused, since its graph would not keep the workspace.
	if s.Valid() && s.Capturing() {
		err = s.Check(p.op)
	} else {
		err = s.CheckNotCapturing(p.op)
	}
	if err != nil {
		return err
	}
	p.apply(options)
	if err := p.check(s.Device()); err != nil || p.c.empty() {
		return cudaerr.Wrap(p.op, err)
	}
	if p.c.transposed { // compute cᵀ = bᵀ·aᵀ
		p.a, p.b = p.b, p.a
		p.a.transposed, p.b.transposed, p.c.transposed = !p.a.transposed, !p.b.transposed, false
	}
	if p.a.empty() {
		return cudaerr.Wrap(p.op, p.queueEmptySum(s))
	}
	return cudaerr.Wrap(p.op, p.queue(s))
}

// queueEmptySum handles an inner dimension of 0. The result must still be written, but
// not every cuBLAS does that. So it multiplies thin matrices of zeros instead.
func (p *product) queueEmptySum(s *core.Stream) error {
	const k = 4 // so that rows of int8 need no padding
	zeros, err := alloc.Make[byte](bridge.PublicStream(s), max(p.c.rows, p.c.cols)*k*p.a.number.Size())
	if err != nil {
		return err
	}
	p.a = view{memory: core.SpanOf(zeros), number: p.a.number, rows: p.c.rows, cols: k, stride: k, count: p.c.count}
	p.b = p.a
	p.b.rows, p.b.transposed = p.c.cols, true
	return cmp.Or(p.queue(s), zeros.Close())
}

// queue queues a product that has been checked, and whose result is not transposed.
func (p *product) queue(s *core.Stream) error {
	_, k := p.a.dims()
	shape := calls.Product{
		M: p.c.rows, N: p.c.cols, K: k, Batch: p.c.count,
		A: p.a.layout(), B: p.b.layout(), C: p.c.layout(),
		In: p.a.number, Out: p.c.number,
		Activation: p.activation, Bias: p.hasBias, TF32: p.tf32,
	}
	operands := calls.Operands{A: p.a.memory.Addr(), B: p.b.memory.Addr(), C: p.c.memory.Addr(), Alpha: p.alpha, Beta: p.beta}
	uses := append(make([]*core.Object, 0, 4), p.a.memory.Object(), p.b.memory.Object(), p.c.memory.Object())
	if p.hasBias {
		operands.Bias, uses = p.bias.memory.Addr(), append(uses, p.bias.memory.Object())
		shape.C.Align = min(shape.C.Align, alignment(uint64(operands.Bias)))
	}

	plan, err := planFor(s.Device(), &shape)
	if err != nil {
		return err
	}
	return withWorkspace(s, plan.Workspace(), func(workspace cu.DevicePtr, owner *core.Object) error {
		operands.Workspace = workspace
		all := uses
		if owner != nil {
			all = append(all, owner)
		}
		return s.Enqueue(p.op, func(t calls.Table, _ cu.Context, h cu.Stream) error { return plan.run(t, operands, h) }, all...)
	})
}
