package async

import (
	"context"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
)

// UploadBatch copies each src[i] to dst[i], which has the same length, as one
// transfer. No two targets may overlap.
//
// A batch of many short copies runs as a kernel. The first such batch on each GPU loads
// that kernel, and loading can wait for work that is already running.
func UploadBatch[T any](ctx context.Context, c Copier, dst []alloc.Buffer[T], src [][]T) error {
	const op = "upload batch"
	p, err := packBatch(dst, src)
	if err == nil && p.unordered {
		err = checkDisjoint(mapSlice(p.spans, func(s packedSpan) interval { return intervalOf(s.span) }))
	}
	if err != nil {
		return cudaerr.Wrap(op, err)
	}
	return submit(ctx, c, p.batchJob(op, toGPU))
}

// DownloadBatch is the reverse of [UploadBatch].
func DownloadBatch[T any](ctx context.Context, c Copier, dst [][]T, src []alloc.Buffer[T]) error {
	const op = "download batch"
	p, err := packBatch(src, dst)
	if err == nil {
		err = p.checkSlicesDisjoint()
	}
	if err != nil {
		return cudaerr.Wrap(op, err)
	}
	return submit(ctx, c, p.batchJob(op, toHost))
}

// batchJob is like job, for a transfer taken from the pool. Running the job returns it
// to the pool.
func (p *packedTransfer) batchJob(op string, dir direction) job {
	j := p.job(op, dir)
	if run := j.run; run != nil {
		j.run = func(ctx context.Context, s *core.Stream) error {
			err := run(ctx, s)
			if err == nil { // otherwise an abandoned call to the driver may still read p
				p.recycle()
			}
			return err
		}
	}
	return j
}

func (p *packedTransfer) checkSlicesDisjoint() error {
	return checkDisjoint(mapSlice(p.slices, func(s packedSlice) interval { return hostInterval(s.bytes) }))
}

// CopyBatch is [UploadBatch] between buffers. No target may overlap another, or
// any source.
//
// CopyBatch can be captured in a graph.
func CopyBatch[T any](ctx context.Context, c Copier, dst, src []alloc.Buffer[T]) error {
	const op = "copy batch"
	if len(dst) != len(src) {
		return cudaerr.Wrap(op, errBatchLengths(len(dst), len(src)))
	}
	b := copyBatch{pairs: make([]pair, 0, len(dst))}
	for i := range dst {
		to, from := core.SpanOf(dst[i]), core.SpanOf(src[i])
		err := from.Err()
		if err == nil {
			err = checkLengths(to, dst[i].Len(), src[i].Len())
		}
		if err != nil {
			return cudaerr.Wrap(op, fmt.Errorf("entry %d: %w", i, err))
		}
		b.add(to, from)
	}
	j, err := b.job(op)
	if err != nil {
		return err
	}
	return submit(ctx, c, j)
}

func errBatchLengths(a, b int) error {
	return cudaerr.Invalid("one side has %d entries and the other %d", a, b)
}

func packBatch[T any](buffers []alloc.Buffer[T], rows [][]T) (*packedTransfer, error) {
	if len(buffers) != len(rows) {
		return nil, errBatchLengths(len(buffers), len(rows))
	}
	p := packedTransfers.Get().(*packedTransfer)
	p.slices, p.spans, p.uses = slices.Grow(p.slices, len(rows)), slices.Grow(p.spans, len(rows)), make(objectList, 0, len(rows))
	for i, b := range buffers {
		span := core.SpanOf(b)
		if err := checkLengths(span, b.Len(), len(rows[i])); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i, err)
		}
		p.add(span, plain.Bytes(rows[i]))
	}
	return p, nil
}

// copyBatch is a batch of copies between buffers.
type copyBatch struct {
	pairs []pair
	uses  objectList
}

// add adds a copy between valid spans of the same size.
func (b *copyBatch) add(dst, src core.Span) {
	b.uses.add(dst)
	b.uses.add(src)
	switch n := len(b.pairs); {
	case dst.Size() == 0:
	case n > 0 && follows(dst, b.pairs[n-1].dst) && follows(src, b.pairs[n-1].src):
		extend(&b.pairs[n-1].dst, dst)
		extend(&b.pairs[n-1].src, src)
	default:
		b.pairs = append(b.pairs, pair{dst, src})
	}
}

func (b *copyBatch) job(op string) (job, error) {
	written := mapSlice(b.pairs, func(p pair) interval { return intervalOf(p.dst) })
	if err := checkDisjoint(written); err != nil {
		return job{}, cudaerr.Wrap(op, err)
	}
	for _, p := range b.pairs {
		if overlapsAny(written, intervalOf(p.src)) {
			return job{}, cudaerr.Wrap(op, errOverlap)
		}
	}
	j := job{op: op, uses: b.uses}
	if len(b.pairs) > 0 {
		j.run = func(ctx context.Context, s *core.Stream) error { return copyPairs(ctx, op, s, b.pairs, b.uses) }
	}
	return j, nil
}

func mapSlice[T, U any](items []T, fn func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = fn(item)
	}
	return results
}
