package tile

import (
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// Copy queues dst = src. The two have the same shape and do not overlap. Where
// src sticks out of its tensor, dst gets zero, or NaN after [Tensor.PadNaN].
func Copy[T any](s *driver.Stream, dst, src Tensor[T], options ...Option) error {
	o := newOperation(tk.Copy, s, dst, src, options...)
	return o.run()
}

// Transpose queues dst[j][i] = src[i][j], for matrices that do not overlap. With
// three dimensions it does so for each index of the first.
func Transpose[T any](s *driver.Stream, dst, src Tensor[T], options ...Option) error {
	o := newOperation(tk.Transpose, s, dst, src, options...)
	return o.run()
}

// Op is how [Reduce] combines two elements. Results are those of Go's +, min and
// max: integers wrap around, a NaN wins, and -0 is less than +0.
type Op int

// The reductions.
const (
	Add Op = iota + 1
	Min
	Max
)

func (op Op) String() string {
	if op < Add || op > Max {
		return fmt.Sprintf("Op(%d)", int(op))
	}
	return [...]string{"add", "min", "max"}[op-Add]
}

// Reduce queues dst = op(dst, src), element by element. The two have the same
// shape, and either do not overlap or are the same. It is not atomic: reductions
// into one destination need one stream, or an order between their streams.
func Reduce[T Number](s *driver.Stream, op Op, dst, src Tensor[T], options ...Option) error {
	o := newOperation(tk.Reduce, s, dst, src, options...)
	o.op = op
	return o.run()
}

// operation is one call of Copy, Transpose or Reduce.
type operation struct {
	task     tk.Task
	op       Op
	stream   *driver.Stream
	dst, src window
	number   number
	kernels  *library
	operationOptions

	maxCount  int            // for one launch; tests lower it to split small jobs
	pathsUsed [tk.Paths]bool // the paths used so far
}

func newOperation[T any](task tk.Task, s *driver.Stream, dst, src Tensor[T], options ...Option) operation {
	return operation{
		task: task, stream: s, dst: dst.w, src: src.w, number: numberOf[T](),
		operationOptions: funcopt.Apply(options), maxCount: tk.MaxCount,
	}
}

var opNames = [...]string{tk.Copy: "copy tensor", tk.Reduce: "reduce tensor", tk.Transpose: "transpose tensor"}

func (o *operation) run() error {
	name, s := opNames[o.task], bridge.CoreStream(o.stream)
	if err := s.Check(name); err != nil {
		return err
	}
	if err := o.check(s.Device()); err != nil || o.dst.empty() {
		return cudaerr.Wrap(name, err)
	}
	var err error
	if o.kernels, err = libraries.Get(s.Device()); err != nil {
		return cudaerr.Wrap(name, err)
	}
	if o.task == tk.Transpose {
		return cudaerr.Wrap(name, o.transpose())
	}
	return cudaerr.Wrap(name, o.box(boxJob(&o.dst, &o.src)))
}

func (o *operation) check(dev *core.Device) error {
	dst, src := &o.dst, &o.src
	if err := checkOperand(dev, dst, dst.checkInside()); err != nil {
		return fmt.Errorf("the destination: %w", err)
	}
	err := src.check()
	if o.task != tk.Copy {
		err = src.checkInside()
	}
	if err := checkOperand(dev, src, err); err != nil {
		return fmt.Errorf("the source: %w", err)
	}

	want := *src
	switch {
	case o.prefer < 0 || o.prefer > Bulk:
		return cudaerr.Invalid("%v is not Plain, Pipelined or Bulk", o.prefer)
	case o.task == tk.Reduce && (o.op < Add || o.op > Max):
		return cudaerr.Invalid("%v is not Add, Min or Max", o.op)
	case o.task == tk.Transpose && src.rank != 2 && src.rank != 3:
		return cudaerr.Invalid("the source has the shape %v, and needs 2 or 3 dimensions", src.shape())
	case o.task == tk.Transpose:
		want.dims[0], want.dims[1] = want.dims[1], want.dims[0]
	}
	if !slices.EqualFunc(dst.dims[:dst.rank], want.dims[:want.rank], func(a, b dim) bool { return a.n == b.n }) {
		return cudaerr.Invalid("the destination has the shape %v, and a source of shape %v needs %v", dst.shape(), src.shape(), want.shape())
	}
	if o.task == tk.Reduce && same(dst, src) {
		return nil
	}
	return checkDisjoint(dst, src)
}

func checkOperand(dev *core.Device, w *window, err error) error {
	if err != nil {
		return err
	}
	return w.memory.CheckAccess(dev)
}

func (o *operation) arithmetic() tk.Arithmetic {
	if o.task != tk.Reduce {
		return tk.Arithmetic{}
	}
	return tk.Arithmetic{Operation: tk.Operation(o.op - Add), Type: o.number.kernel}
}
