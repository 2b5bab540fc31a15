package async

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
)

// Jagged is a [][]T in one allocation. Each row has a fixed capacity, and a
// length that lives beside the data, where kernels can change it. A kernel that is
// passed Offsets, Lengths and Data finds row i at
//
//	data[offsets[i] : offsets[i]+lengths[i]]
//
// Like a buffer, it is a small value, and all copies of it refer to the same memory.
// Using the zero value is an error.
type Jagged[T any] struct {
	offsets, lengths alloc.Buffer[uint64]
	data             alloc.Buffer[T]
	starts           []uint64  // the host's copy of offsets
	ready            core.Mark // after the upload of its offsets
}

// MakeJagged allocates empty rows of the given capacities. The caller closes the result.
// The offsets are uploaded on s. Jagged's methods wait for that upload on any stream,
// but a kernel on another stream must be ordered after it by the caller.
func MakeJagged[T any](ctx context.Context, s *driver.Stream, capacities []int, options ...alloc.MakeOption) (Jagged[T], error) {
	return uploadNew(ctx, s, capacities, make([][]T, len(capacities)), options)
}

// JaggedOf is [MakeJagged] for a copy of rows, with no room to spare. It takes one
// transfer.
func JaggedOf[T any](ctx context.Context, s *driver.Stream, rows [][]T, options ...alloc.MakeOption) (Jagged[T], error) {
	options = append(slices.Clip(options), alloc.Uninitialized())
	return uploadNew(ctx, s, mapSlice(rows, func(row []T) int { return len(row) }), rows, options)
}

func uploadNew[T any](ctx context.Context, s *driver.Stream, capacities []int, rows [][]T, options []alloc.MakeOption) (Jagged[T], error) {
	const op = "make jagged buffer"
	if err := check(ctx, s, job{op: op, needsHost: true}); err != nil {
		return Jagged[T]{}, err
	}
	j, err := layOut[T](ctx, s, capacities, options)
	if err != nil {
		return Jagged[T]{}, cudaerr.Wrap(op, err)
	}
	var p packedTransfer
	p.add(core.SpanOf(j.offsets), plain.Bytes(j.starts))
	j.packUpload(&p, rows)
	if err := submit(ctx, s, p.job(op, toGPU)); err != nil {
		return Jagged[T]{}, closeAfter(op, err, j)
	}
	j.ready = bridge.CoreStream(s).Tail()
	return j, nil
}

// layOut allocates offsets, lengths and data, in that order. The data is aligned
// like any buffer.
func layOut[T any](ctx context.Context, s *driver.Stream, capacities []int, options []alloc.MakeOption) (j Jagged[T], err error) {
	const word, align = 8, 256
	j.starts = make([]uint64, len(capacities)+1)
	total := 0
	for i, n := range capacities {
		if n < 0 || n > math.MaxInt-total {
			return j, cudaerr.Invalid("the capacity %d is negative or makes the total overflow", n)
		}
		total += n
		j.starts[i+1] = uint64(total)
	}
	size, err := plain.ByteCount[T](total)
	if err != nil {
		return j, err
	}
	words := 2*len(capacities) + 1
	header := (words*word + align - 1) &^ (align - 1)
	if size > math.MaxInt-header {
		return j, cudaerr.Invalid("%d elements and their header overflow an int", total)
	}
	all, err := alloc.MakeContext[byte](ctx, s, header+size, options...)
	if err != nil {
		return j, err
	}
	// The spare bytes go in front, so that the three parts lie together.
	index, err := alloc.View[uint64](all.Slice(header-words*word, header))
	if err == nil {
		j.offsets, j.lengths = index.Slice(0, len(j.starts)), index.Slice(len(j.starts), words)
		j.data, err = alloc.View[T](all.Slice(header, header+size))
	}
	if err != nil {
		return j, errors.Join(err, all.Close())
	}
	return j, nil
}

// Rows returns the number of rows.
func (j Jagged[T]) Rows() int { return j.lengths.Len() }

// Offsets returns where in Data each row starts, and after those the length of
// Data. It is not to be written.
func (j Jagged[T]) Offsets() alloc.Buffer[uint64] { return j.offsets }

// Lengths returns each row's length. Kernels, Fill and Upload may set them.
func (j Jagged[T]) Lengths() alloc.Buffer[uint64] { return j.lengths }

// Data returns the rows, end to end, each at its full capacity.
func (j Jagged[T]) Data() alloc.Buffer[T] { return j.data }

// Close is [alloc.Buffer.Close] for the whole allocation.
func (j Jagged[T]) Close() error { return j.data.Close() }

func (j Jagged[T]) capacity(row int) int { return int(j.starts[row+1] - j.starts[row]) }

// row returns the first n elements of a row.
func (j Jagged[T]) row(i, n int) core.Span {
	width := plain.Width[T]()
	return core.SpanOf(j.data).Sub(int(j.starts[i])*width, n*width)
}

// checkCapacity checks that j can take rows of the given lengths.
func (j Jagged[T]) checkCapacity(rows int, length func(row int) int) error {
	if err := core.SpanOf(j.data).Err(); err != nil {
		return err
	}
	if rows != j.Rows() {
		return cudaerr.Invalid("the source has %d rows and the target %d", rows, j.Rows())
	}
	for i := range rows {
		if length(i) > j.capacity(i) {
			return j.inRow(i, cudaerr.Invalid("the source has %d elements and the target room for %d", length(i), j.capacity(i)))
		}
	}
	return nil
}

func (j Jagged[T]) inRow(i int, err error) error {
	if j.Rows() == 1 {
		return err
	}
	return fmt.Errorf("row %d: %w", i, err)
}

// afterMarks makes work wait for the marks, which follow the uploads that initialized
// its buffers.
func afterMarks(work job, marks ...core.Mark) job {
	if run := work.run; run != nil {
		work.run = func(ctx context.Context, s *core.Stream) error {
			for _, m := range marks {
				if s.Capturing() {
					break // as with allocations, the graph's launcher must order it
				}
				if err := s.AfterContext(ctx, work.op, m); err != nil {
					return err
				}
			}
			return run(ctx, s)
		}
	}
	return work
}

// Upload sets every row, and its length, in one transfer. Each must fit.
func (j Jagged[T]) Upload(ctx context.Context, c Copier, rows [][]T) error {
	return j.upload(ctx, "upload jagged buffer", c, rows)
}

func (j Jagged[T]) upload(ctx context.Context, op string, c Copier, rows [][]T) error {
	if err := j.checkCapacity(len(rows), func(i int) int { return len(rows[i]) }); err != nil {
		return cudaerr.Wrap(op, err)
	}
	var p packedTransfer
	j.packUpload(&p, rows)
	return submit(ctx, c, afterMarks(p.job(op, toGPU), j.ready))
}

func (j Jagged[T]) packUpload(p *packedTransfer, rows [][]T) {
	p.slices = slices.Grow(p.slices, len(rows)+1)
	p.add(core.SpanOf(j.lengths), plain.Bytes(mapSlice(rows, func(row []T) uint64 { return uint64(len(row)) })))
	for i, row := range rows {
		p.add(j.row(i, len(row)), plain.Bytes(row))
	}
}

// Download sets *rows to the rows, at the lengths that they have when the copy runs. It
// reuses the memory of *rows where that has the capacity. On a pipeline, the variable
// *rows itself is in use until the copy is complete.
//
// A length beyond its row's capacity is an error, and leaves *rows as it was.
func (j Jagged[T]) Download(ctx context.Context, c Copier, rows *[][]T) error {
	const op = "download jagged buffer"
	if rows == nil {
		return cudaerr.Wrap(op, errNilTarget)
	}
	return j.download(ctx, op, c, func() [][]T { return *rows }, func(result [][]T) { *rows = result })
}

var errNilTarget = cudaerr.Invalid("the pointer to the target is nil")

func (j Jagged[T]) download(ctx context.Context, op string, c Copier, get func() [][]T, set func([][]T)) error {
	span := core.SpanOf(j.lengths)
	if err := span.Err(); err != nil {
		return cudaerr.Wrap(op, err)
	}
	run := func(ctx context.Context, s *core.Stream) error {
		var header packedTransfer
		lengths := make([]uint64, j.Rows())
		header.add(span, plain.Bytes(lengths))
		if err := header.transfer(ctx, op, s, toHost); err != nil {
			return err
		}
		for i, n := range lengths {
			if n > uint64(j.capacity(i)) {
				return j.inRow(i, cudaerr.Invalid("the length has been set to %d, but there is room for %d", n, j.capacity(i)))
			}
		}
		rows, p := j.packDownload(get(), lengths)
		if p.checkSlicesDisjoint() != nil { // rows cut from one slice can grow into each other
			rows, p = j.packDownload(nil, lengths)
		}
		err := p.transfer(ctx, op, s, toHost)
		if err == nil {
			set(rows)
		}
		return err
	}
	return submit(ctx, c, afterMarks(job{op: op, uses: []*core.Object{span.Object()}, needsHost: true, run: run}, j.ready))
}

// packDownload returns rows of the given lengths: the old ones where they have
// room, and else parts of one new slice.
func (j Jagged[T]) packDownload(old [][]T, lengths []uint64) ([][]T, *packedTransfer) {
	rows, missing := make([][]T, len(lengths)), 0
	copy(rows, old)
	for i, n := range lengths {
		if int(n) > cap(rows[i]) {
			missing += int(n)
		}
	}
	spare := make([]T, missing)
	p := &packedTransfer{slices: make([]packedSlice, 0, len(rows))}
	for i, n := range lengths {
		if int(n) > cap(rows[i]) {
			rows[i], spare = spare[:n:n], spare[n:]
		}
		rows[i] = rows[i][:n]
		p.add(j.row(i, int(n)), plain.Bytes(rows[i]))
	}
	return rows, p
}

// CopyFrom copies the rows and lengths of src, whose capacities must be no larger
// than j's. The host does not learn the lengths, so each row is copied whole.
//
// CopyFrom can be captured in a graph.
func (j Jagged[T]) CopyFrom(ctx context.Context, c Copier, src Jagged[T]) error {
	return j.copyFrom(ctx, "copy jagged buffer", c, src)
}

func (j Jagged[T]) copyFrom(ctx context.Context, op string, c Copier, src Jagged[T]) error {
	err := core.SpanOf(src.data).Err()
	if err == nil {
		err = j.checkCapacity(src.Rows(), src.capacity)
	}
	if err != nil {
		return cudaerr.Wrap(op, err)
	}
	var b copyBatch
	b.add(core.SpanOf(j.lengths), core.SpanOf(src.lengths))
	for i := range src.Rows() {
		b.add(j.row(i, src.capacity(i)), src.row(i, src.capacity(i)))
	}
	work, err := b.job(op)
	if err != nil {
		return err
	}
	return submit(ctx, c, afterMarks(work, j.ready, src.ready))
}
