package profile

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	pprof "github.com/google/pprof/profile"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/staging"
)

// The entries of a memory profile that are not a stack.
const (
	olderBuffers = "[buffers made before the profiler]"
	idleCache    = "[idle in caches]"
	stagingRing  = "[staging for transfers]"
	otherMemory  = "[context, modules, other libraries and processes]"
)

// amounts is memory by kind, and a number of buffers.
type amounts struct {
	bytes   [core.MemoryKinds]int64
	buffers int64
}

func (a *amounts) add(u core.MemoryUsage, buffers int64) {
	a.bytes[u.Kind] += buffers * u.Size
	a.buffers += buffers
}

// bufferTable knows the stack of each live buffer, and all that each stack has allocated.
type bufferTable struct {
	mu        sync.Mutex
	live      map[*core.Object]*stack
	allocated map[*stack]amounts
}

func usage(b *core.Object) core.MemoryUsage { return b.Owner().(core.MemoryUser).Usage() }

func (t *bufferTable) add(b *core.Object, s *stack) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.live == nil {
		t.live, t.allocated = map[*core.Object]*stack{}, map[*stack]amounts{}
	}
	if helper := t.live[b]; helper != nil { // a goroutine that made it for this one
		t.count(helper, b, -1)
	}
	t.live[b] = s
	t.count(s, b, 1)
}

func (t *bufferTable) count(s *stack, b *core.Object, n int64) {
	total := t.allocated[s]
	if total.add(usage(b), n); total.buffers == 0 {
		delete(t.allocated, s)
	} else {
		t.allocated[s] = total
	}
}

func (t *bufferTable) remove(b *core.Object) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.live, b)
}

func (t *bufferTable) stackOf(b *core.Object) *stack {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.live[b]
}

func (t *bufferTable) totals() map[*stack]amounts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.allocated)
}

// liveBuffers returns the memory in use by stack. Older buffers are under nil.
func (p *Profiler) liveBuffers() map[*stack]amounts {
	type buffer struct {
		core.MemoryUsage
		stack *stack
	}
	var buffers []buffer
	p.dev.EachBuffer(func(b *core.Object) { buffers = append(buffers, buffer{usage(b), p.buffers.stackOf(b)}) })

	// Borrowed buffers and a graph's temporaries can overlap, and each byte counts once.
	slices.SortStableFunc(buffers, func(a, b buffer) int { return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(b.Size, a.Size)) })
	live, counted := map[*stack]amounts{}, cu.DevicePtr(0)
	for _, b := range buffers {
		start, end := max(b.Addr, counted), max(b.Addr+cu.DevicePtr(b.Size), counted)
		b.Size, counted = int64(end-start), end
		total := live[b.stack]
		total.add(b.MemoryUsage, 1)
		live[b.stack] = total
	}
	return live
}

// WriteMemory writes a pprof profile of memory, by the Go stack that allocated it.
//
// Its default type of sample, inuse_space, is the GPU's own memory. The total is what the
// driver reports as used, so idle caches and all that is not a buffer have entries of their
// own. A closed buffer is in use for as long as a graph keeps it. The other types are
// alloc_space, for all that was allocated since [New]; the same two with pinned_ and
// managed_ in front; and inuse_objects and alloc_objects, which count buffers of every kind.
func (p *Profiler) WriteMemory(w io.Writer) error {
	const op = "write memory profile"
	if err := p.check(op); err != nil {
		return err
	}
	free, total, err := bridge.PublicDevice(p.dev).MemoryInfo()
	if err != nil {
		return cudaerr.Wrap(op, err)
	}

	var types []*pprof.ValueType
	for _, prefix := range [core.MemoryKinds]string{core.PinnedMemory: "pinned_", core.ManagedMemory: "managed_"} {
		types = append(types, &pprof.ValueType{Type: prefix + "inuse_space", Unit: "bytes"}, &pprof.ValueType{Type: prefix + "alloc_space", Unit: "bytes"})
	}
	types = append(types, &pprof.ValueType{Type: "inuse_objects", Unit: "count"}, &pprof.ValueType{Type: "alloc_objects", Unit: "count"})
	b, unexplained := p.newBuilder(time.Now(), types...), total-free
	add := func(name string, s *stack, inUse, allocated amounts) {
		if inUse == (amounts{}) && allocated == (amounts{}) {
			return
		}
		var values []int64
		for kind := range core.MemoryKinds {
			values = append(values, inUse.bytes[kind], allocated.bytes[kind])
		}
		b.add(name, s, nil, append(values, inUse.buffers, allocated.buffers))
		unexplained -= inUse.bytes[core.DeviceMemory]
	}

	live, allocated := p.liveBuffers(), p.buffers.totals()
	for s, total := range allocated {
		add("", s, live[s], total)
	}
	add(olderBuffers, nil, live[nil], amounts{})
	var idle, ring, other amounts
	for _, c := range p.dev.Caches() {
		u := c.Usage()
		idle.bytes[u.Kind] += u.Size
	}
	add(idleCache, nil, idle, amounts{})
	ring.bytes[core.PinnedMemory] = staging.PinnedBytes(p.dev)
	add(stagingRing, nil, ring, amounts{})
	other.bytes[core.DeviceMemory] = max(unexplained, 0) // negative only if buffers came meanwhile
	add(otherMemory, nil, other, amounts{})
	return b.write(op, w)
}
