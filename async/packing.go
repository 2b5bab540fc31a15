package async

import (
	"context"
	"errors"
	"sort"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/scatter"
	"github.com/purecuda/purecuda/internal/staging"
)

// direction is the way that a transfer goes.
type direction bool

const (
	toGPU  direction = true
	toHost direction = false
)

// stage runs a transfer through the ring.
func (d direction) stage(ctx context.Context, t staging.Transfer) error {
	if d == toGPU {
		return staging.Upload(ctx, t)
	}
	return staging.Download(ctx, t)
}

// onHost does the host's half of a transfer, for two slices of the same length.
func (d direction) onHost(staged, user []byte) {
	if d == toGPU {
		copy(staged, user)
	} else {
		copy(user, staged)
	}
}

// packing lays Go slices end to end, so that they go through the ring as one transfer.
type packing struct {
	slices []packedSlice
	spans  []packedSpan // what lies together on the GPU is one span
	uses   objectList
	size   int

	unordered bool // a span starts before the end of the one before it
}

type packedSlice struct {
	at    int
	bytes []byte
}

type packedSpan struct {
	at   int
	span core.Span
	how  route
}

// add adds a valid span and the slice of the same size that it is copied to or from.
func (p *packing) add(span core.Span, bytes []byte) {
	p.uses.add(span)
	if len(bytes) == 0 {
		return
	}
	if n := len(p.spans); n > 0 && follows(span, p.spans[n-1].span) {
		extend(&p.spans[n-1].span, span)
	} else {
		p.unordered = p.unordered || n > 0 && uint64(span.Addr()) < intervalOf(p.spans[n-1].span).end
		// A gap of a few bytes aligns the two sides to each other.
		p.size += int((span.Addr() - cu.DevicePtr(p.size)) % scatter.Unit)
		p.spans = append(p.spans, packedSpan{at: p.size, span: span})
	}
	p.slices = append(p.slices, packedSlice{p.size, bytes})
	p.size += len(bytes)
}

// follows reports whether next starts where s ends, in the same allocation.
func follows(next, s core.Span) bool {
	return next.Object() == s.Object() && next.Addr() == s.Addr()+cu.DevicePtr(s.Size())
}

func extend(s *core.Span, next core.Span) { *s = s.Sub(0, s.Size()+next.Size()) }

// packings keeps the arrays of batches, which for short rows take about as long
// to allocate as the rows take to copy.
var packings = sync.Pool{New: func() any { return new(packing) }}

// recycle ends the use of a packing from the pool. Its job still has the objects.
func (p *packing) recycle() {
	clear(p.slices)
	clear(p.spans)
	*p = packing{slices: p.slices[:0], spans: p.spans[:0]}
	packings.Put(p)
}

// objectList is the objects that some spans are part of. It leaves out repeats
// that are cheap to see.
type objectList []*core.Object

func (l *objectList) add(s core.Span) {
	for _, o := range (*l)[max(len(*l)-2, 0):] {
		if o == s.Object() {
			return
		}
	}
	*l = append(*l, s.Object())
}

func (p *packing) job(op string, way direction) job {
	j := job{op: op, uses: p.uses, onHost: true}
	if p.size > 0 {
		j.run = func(ctx context.Context, s *core.Stream) error { return p.transfer(ctx, op, s, way) }
	}
	return j
}

// transfer moves the data. The caller holds the objects.
func (p *packing) transfer(ctx context.Context, op string, s *core.Stream, way direction) error {
	var n census
	for i := range p.spans {
		at := &p.spans[i]
		if at.span.Size() <= shortCopy && at.span.CheckReach(s.Device()) == nil {
			at.how = byEither
		}
		n[at.how]++
	}
	k, err := n.kernel(s.Device())
	if err != nil {
		return err
	}
	return stageHeld(ctx, way, p.uses, staging.Transfer{
		Op: op, Stream: s, Size: p.size,
		Host: func(mem []byte, offset int) error {
			p.onHost(way, mem, offset)
			return nil
		},
		Device: func(t calls.Table, c cu.Context, h cu.Stream, chunk staging.Chunk) error {
			r := newRouter(k, t, c, h)
			p.onGPU(way, &r, chunk)
			return r.flush()
		},
	})
}

func (p *packing) onHost(way direction, mem []byte, offset int) {
	first := sort.Search(len(p.slices), func(i int) bool { return p.slices[i].at+len(p.slices[i].bytes) > offset })
	for _, s := range p.slices[first:] {
		from, to := max(s.at, offset), min(s.at+len(s.bytes), offset+len(mem))
		if from >= to {
			return
		}
		way.onHost(mem[from-offset:to-offset], s.bytes[from-s.at:to-s.at])
	}
}

func (p *packing) onGPU(way direction, r *router, chunk staging.Chunk) {
	first := sort.Search(len(p.spans), func(i int) bool { return p.spans[i].at+p.spans[i].span.Size() > chunk.Offset })
	for _, s := range p.spans[first:] {
		from, to := max(s.at, chunk.Offset), min(s.at+s.span.Size(), chunk.Offset+len(chunk.Mem))
		if from >= to {
			return
		}
		dst, src := s.span.Addr()+cu.DevicePtr(from-s.at), chunk.Addr+cu.DevicePtr(from-chunk.Offset)
		if way == toHost {
			dst, src = src, dst
		}
		r.add(s.how, dst, src, to-from)
	}
}

// stageHeld runs a transfer whose objects the caller holds. They may be thousands,
// so they are stamped once after it, and not for each chunk.
func stageHeld(ctx context.Context, way direction, uses []*core.Object, t staging.Transfer) error {
	if t.Size == 0 {
		return nil
	}
	if err := t.Stream.Admit(uses); err != nil {
		return err
	}
	err := way.stage(ctx, t)
	if way == toHost && err == nil {
		return nil // nothing is left on the stream
	}
	if t.Stream.EnqueueHeld(t.Op, func(calls.Table, cu.Context, cu.Stream) error { return nil }, uses...) != nil {
		// The stream has closed meanwhile, so only waiting keeps the memory safe.
		if unsafe := t.Stream.Tail().Settle(); unsafe != nil {
			return errors.Join(err, unsafe)
		}
	}
	return err
}
