package async

import (
	"context"
	"sort"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/scatter"
	"github.com/purecuda/purecuda/internal/staging"
)

// direction says whether a transfer is an upload or a download.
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

// move copies the bytes at an offset of a transfer between staging memory and one of the
// caller's slices, of the same length.
func (d direction) move(stores staging.Stores, staged, user []byte, offset int) {
	if d == toGPU {
		stores.Copy(staged, user, offset)
	} else {
		stores.Copy(user, staged, offset)
	}
}

// packedTransfer lays Go slices end to end, so that they go through the staging ring as
// one transfer.
type packedTransfer struct {
	slices []packedSlice
	spans  []packedSpan // adjacent ranges on the GPU are merged into one
	uses   objectList
	size   int

	unordered bool // a span starts before the end of the one before it
}

type packedSlice struct {
	at    int
	bytes []byte
}

type packedSpan struct {
	at    int
	span  core.Span
	route route
}

// add adds a valid span and the slice of the same size that it is copied to or from.
func (p *packedTransfer) add(span core.Span, bytes []byte) {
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

// packedTransfers reuses the arrays of batches. For short rows, allocating them takes
// about as long as copying the rows.
var packedTransfers = sync.Pool{New: func() any { return new(packedTransfer) }}

// recycle returns p to the pool. It does not reuse p.uses, which the job still needs.
func (p *packedTransfer) recycle() {
	clear(p.slices)
	clear(p.spans)
	*p = packedTransfer{slices: p.slices[:0], spans: p.spans[:0]}
	packedTransfers.Put(p)
}

// objectList lists the objects that some spans belong to. It drops a duplicate only if
// it matches one of the last two entries.
type objectList []*core.Object

func (l *objectList) add(s core.Span) {
	for _, o := range (*l)[max(len(*l)-2, 0):] {
		if o == s.Object() {
			return
		}
	}
	*l = append(*l, s.Object())
}

func (p *packedTransfer) job(op string, dir direction) job {
	j := job{op: op, uses: p.uses, needsHost: true}
	if p.size > 0 {
		j.run = func(ctx context.Context, s *core.Stream) error { return p.transfer(ctx, op, s, dir) }
	}
	return j
}

// transfer moves the data. The caller has retained the objects.
func (p *packedTransfer) transfer(ctx context.Context, op string, s *core.Stream, dir direction) error {
	var n routeCounts
	long := 0
	for i := range p.spans {
		at := &p.spans[i]
		if at.span.Size() > shortCopySize {
			long++
		} else if at.span.CheckAccess(s.Device()) == nil {
			at.route = routeEither
		}
		n[at.route]++
	}
	k, err := n.kernel(ctx, s.Device())
	if err != nil {
		return err
	}
	// Only so many of the long copies can have a part in one chunk.
	n[routeDriver] -= max(0, long-(staging.SlotSize/shortCopySize+1))
	return stageRetained(ctx, dir, p.uses, staging.Transfer{
		Op: op, Stream: s, Size: p.size, Operations: n.operations(), Rows: true,
		Host: func(mem []byte, offset int, stores staging.Stores) error {
			p.copyHost(dir, stores, mem, offset)
			return nil
		},
		Device: func(t calls.Table, c cu.Context, h cu.Stream, chunk staging.Chunk) error {
			r := newRouter(k, t, c, h)
			p.queueCopies(s.Device(), dir, &r, chunk)
			return r.flush()
		},
	})
}

func (p *packedTransfer) copyHost(dir direction, stores staging.Stores, mem []byte, offset int) {
	first := sort.Search(len(p.slices), func(i int) bool { return p.slices[i].at+len(p.slices[i].bytes) > offset })
	for _, s := range p.slices[first:] {
		from, to := max(s.at, offset), min(s.at+len(s.bytes), offset+len(mem))
		if from >= to {
			return
		}
		dir.move(stores, mem[from-offset:to-offset], s.bytes[from-s.at:to-s.at], from)
	}
}

func (p *packedTransfer) queueCopies(d *core.Device, dir direction, r *router, chunk staging.Chunk) {
	first := sort.Search(len(p.spans), func(i int) bool { return p.spans[i].at+p.spans[i].span.Size() > chunk.Offset })
	for _, s := range p.spans[first:] {
		from, to := max(s.at, chunk.Offset), min(s.at+s.span.Size(), chunk.Offset+len(chunk.Mem))
		if from >= to {
			return
		}
		dst, src := s.span.Addr()+cu.DevicePtr(from-s.at), chunk.Addr+cu.DevicePtr(from-chunk.Offset)
		if dir == toHost {
			dst, src = src, dst
		}
		r.add(copyPlan{s.route, hostCopyContexts(d, s.span)}, dst, src, to-from)
	}
}

// stageRetained runs a transfer whose objects the caller has retained. There may be
// thousands, so their use is recorded once, after the transfer, and not for each chunk.
func stageRetained(ctx context.Context, dir direction, uses []*core.Object, t staging.Transfer) error {
	if t.Size == 0 {
		return nil
	}
	if err := t.Stream.WaitForAllocations(ctx, uses); err != nil {
		return err
	}
	err := dir.stage(ctx, t)
	if dir == toGPU || err != nil { // a finished download leaves nothing on the stream
		t.Stream.RecordUses(uses)
	}
	return err
}
