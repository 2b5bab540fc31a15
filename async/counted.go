package async

import (
	"context"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Counted is a buffer whose length lives beside it, where a kernel can set it.
// A kernel that is passed Count and Data appends with
//
//	unsigned long long i = atomicAdd(count, 1);
//	if (i < capacity) data[i] = value;
//
// Like a buffer, it is a small value, and all copies of it refer to the same memory.
// Using the zero value is an error.
type Counted[T any] struct {
	row Jagged[T] // whose offsets are never written or read
}

// MakeCounted allocates, as [alloc.Make] does, room for capacity elements, with a count
// of zero. The caller closes the result. With [alloc.Uninitialized], the count is
// undefined too.
func MakeCounted[T any](s *driver.Stream, capacity int, options ...alloc.MakeOption) (Counted[T], error) {
	row, err := layOut[T](context.Background(), s, []int{capacity}, options)
	if err != nil {
		return Counted[T]{}, cudaerr.Wrap("make counted buffer", err)
	}
	return Counted[T]{row}, nil
}

// Count returns the one element that holds the length. Fill it with 0 to start again.
func (b Counted[T]) Count() alloc.Buffer[uint64] { return b.row.lengths }

// Data returns the elements, up to the capacity.
func (b Counted[T]) Data() alloc.Buffer[T] { return b.row.data }

// Close is [alloc.Buffer.Close] for the whole allocation.
func (b Counted[T]) Close() error { return b.row.Close() }

// Upload sets the elements and the count in one transfer. src must fit.
func (b Counted[T]) Upload(ctx context.Context, c Copier, src []T) error {
	return b.row.upload(ctx, "upload counted buffer", c, [][]T{src})
}

// Download sets *dst to as many elements as the count holds when the copy runs. It
// reuses the memory of *dst if that has the capacity. On a pipeline, the variable *dst
// itself is in use until the copy is complete.
//
// A count beyond the capacity is an error, and leaves *dst as it was.
func (b Counted[T]) Download(ctx context.Context, c Copier, dst *[]T) error {
	const op = "download counted buffer"
	if dst == nil {
		return cudaerr.Wrap(op, errNilTarget)
	}
	return b.row.download(ctx, op, c, func() [][]T { return [][]T{*dst} }, func(rows [][]T) { *dst = rows[0] })
}

// CopyFrom copies the elements and count of src, whose capacity must be no larger
// than b's. It can be captured in a graph.
func (b Counted[T]) CopyFrom(ctx context.Context, c Copier, src Counted[T]) error {
	return b.row.copyFrom(ctx, "copy counted buffer", c, src.row)
}
