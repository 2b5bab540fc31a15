package async

import (
	"cmp"
	"context"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
)

// Copy copies src to dst, which has the same length unless it is padded. Each
// may be device, pinned or managed memory, of any GPU. They must not overlap.
//
// Copy can be captured in a graph.
func Copy[T any](ctx context.Context, c Copier, dst, src alloc.Buffer[T], options ...CopyOption) error {
	const op = "copy"
	to, from := core.SpanOf(dst), core.SpanOf(src)
	if err := cmp.Or(to.Err(), from.Err()); err != nil {
		return cudaerr.Wrap(op, err)
	}
	pad, err := planPadding(c, dst, src.Len(), options)
	if err == nil && to.Overlaps(from) {
		err = errOverlap
	}
	if err != nil {
		return cudaerr.Wrap(op, err)
	}
	uses := []*core.Object{to.Object(), from.Object()}
	j := job{op: op, uses: uses}
	if to.Size() > 0 {
		j.run = func(ctx context.Context, s *core.Stream) error {
			if from.Size() > 0 {
				if err := copyPairs(ctx, op, s, []pair{{to.Sub(0, from.Size()), from}}, uses); err != nil {
					return err
				}
			}
			return pad.enqueue(ctx, op, s)
		}
	}
	return submit(ctx, c, j)
}

var errOverlap = cudaerr.Invalid("the source and the target overlap")

// pair is a copy between two spans of the same size, which is not zero.
type pair struct{ dst, src core.Span }

func copyPairs(ctx context.Context, op string, s *core.Stream, pairs []pair, uses []*core.Object) error {
	var n routeCounts
	plans := make([]copyPlan, len(pairs))
	for i, p := range pairs {
		var err error
		if plans[i], err = planCopy(op, s, p.dst, p.src); err != nil {
			return err
		}
		n[plans[i].via]++
	}
	return enqueueRouted(ctx, op, s, n, uses, func(r *router) {
		for i, p := range pairs {
			r.add(plans[i], p.dst.Addr(), p.src.Addr(), p.dst.Size())
		}
	})
}

// uploadGeneral implements Upload for any copier and options. Upload itself handles the
// common case, a stream with no options.
func uploadGeneral[T any](ctx context.Context, op string, c Copier, dst alloc.Buffer[T], src []T, options []CopyOption) error {
	to := core.SpanOf(dst)
	if err := to.Err(); err != nil {
		return cudaerr.Wrap(op, err)
	}
	pad, err := planPadding(c, dst, len(src), options)
	if err != nil {
		return cudaerr.Wrap(op, err)
	}
	var p packedTransfer
	bytes := plain.Bytes(src)
	p.add(to.Sub(0, len(bytes)), bytes)
	j := p.job(op, toGPU)
	if pad.dst.Size() > 0 {
		j.run = func(ctx context.Context, s *core.Stream) error {
			if err := p.transfer(ctx, op, s, toGPU); err != nil {
				return err
			}
			return pad.enqueue(ctx, op, s)
		}
	}
	return submit(ctx, c, j)
}

// downloadGeneral implements Download for any copier.
func downloadGeneral[T any](ctx context.Context, op string, c Copier, dst []T, src alloc.Buffer[T]) error {
	from := core.SpanOf(src)
	if err := checkLengths(from, src.Len(), len(dst)); err != nil {
		return cudaerr.Wrap(op, err)
	}
	var p packedTransfer
	p.add(from, plain.Bytes(dst))
	return submit(ctx, c, p.job(op, toHost))
}

// checkLengths checks a buffer, and that the other side of its copy is as long.
func checkLengths(buffer core.Span, length, other int) error {
	if err := buffer.Err(); err != nil || length == other {
		return err
	}
	return cudaerr.Invalid("one side has %d elements and the other %d; Slice the buffer to match", length, other)
}
