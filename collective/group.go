package collective

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// A group is checked operations, and the objects that they use.
type group struct {
	ops  []calls.Collective // without those that are empty
	uses []*core.Object
}

// An access is the memory that one operation of a group reads or writes.
type access struct {
	start, end cu.DevicePtr
	writes     bool
	op         int
}

// newGroup checks operations of c.
func newGroup(c *Comm, ops []Op) (group, error) {
	g := group{ops: make([]calls.Collective, 0, len(ops)), uses: append(make([]*core.Object, 0, 1+2*len(ops)), &c.object)}
	accesses := make([]access, 0, 8)
	for i, o := range ops {
		call, err := o.check(c)
		if err != nil && len(ops) > 1 {
			err = fmt.Errorf("operation %d of %d: %w", i+1, len(ops), err)
		}
		if err != nil {
			return group{}, err
		}
		if call.Count == 0 {
			continue
		}
		g.ops = append(g.ops, call)
		dst, src := o.dst.Addr(), o.src.Addr()
		if o.hasDst(c) {
			g.uses = append(g.uses, o.dst.Object())
			isSource := o.kind == calls.Broadcast && o.peer == c.rank
			accesses = append(accesses, access{dst, dst + cu.DevicePtr(o.dst.Size()), !isSource, i})
		}
		if o.hasSrc() {
			g.uses = append(g.uses, o.src.Object())
			accesses = append(accesses, access{src, src + cu.DevicePtr(o.src.Size()), false, i})
		}
	}
	if len(g.ops) == 1 {
		return g, nil
	}
	return g, checkIndependent(accesses)
}

// checkIndependent returns an error if one operation writes memory that another uses.
func checkIndependent(accesses []access) error {
	slices.SortFunc(accesses, func(a, b access) int { return cmp.Compare(a.start, b.start) })
	// Of the accesses so far, these reach furthest: a write, any access, and one of another
	// operation than that.
	var write, furthest, second access
	for _, a := range accesses {
		earlier := write
		if a.writes {
			if earlier = furthest; earlier.op == a.op {
				earlier = second
			}
		}
		if a.start < earlier.end && a.op != earlier.op {
			return cudaerr.Invalid("operations %d and %d run at the same time, and one writes memory that the other uses; give them to separate calls of Run",
				min(a.op, earlier.op)+1, max(a.op, earlier.op)+1)
		}
		if a.writes && a.end > write.end {
			write = a
		}
		switch {
		case a.end > furthest.end && a.op != furthest.op:
			furthest, second = a, furthest
		case a.end > furthest.end:
			furthest = a
		case a.end > second.end && a.op != furthest.op:
			second = a
		}
	}
	return nil
}

func (o *Op) hasSrc() bool { return o.kind != calls.Receive }

func (o *Op) hasDst(c *Comm) bool {
	return o.kind != calls.Send && (o.kind != calls.Reduce || o.peer == c.rank)
}

// check returns o as c gives it to the library.
func (o *Op) check(c *Comm) (call calls.Collective, err error) {
	switch {
	case o.kind == 0:
		return call, cudaerr.Invalid("the Op is the zero value")
	case o.peer < 0 || o.peer >= c.size:
		return call, cudaerr.Invalid("there is no rank %d among %d", o.peer, c.size)
	case !o.reduction.valid():
		return call, cudaerr.Invalid("there is no reduction %d", o.reduction)
	case o.reduction == Average && !o.number.IsFloat():
		return call, cudaerr.Unsupported("%v cannot be averaged; sum it instead", o.number)
	}

	call = calls.Collective{Kind: o.kind, Number: o.number, Reduction: o.reduction.internal(), Peer: o.peer}
	if o.hasSrc() {
		call.Src, err = o.src.Addr(), checkMemory(c, "src", o.src)
	}
	if o.hasDst(c) {
		call.Dst, err = o.dst.Addr(), cmp.Or(checkMemory(c, "dst", o.dst), err)
	}
	if err == nil && o.hasSrc() && o.hasDst(c) {
		err = o.checkPair(c)
	}
	counted := o.src
	if o.kind == calls.Receive || o.kind == calls.ReduceScatter {
		counted = o.dst
	}
	call.Count = counted.Size() / o.number.Size()
	return call, err
}

func checkMemory(c *Comm, name string, memory core.Span) error {
	err := memory.Check()
	if err == nil {
		err = memory.CheckAccess(c.dev)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// checkPair compares the sizes and the places of dst and src.
func (o *Op) checkPair(c *Comm) error {
	whole, part, parts, own := o.dst, o.src, 1, 0
	wholeName, partName := "dst", "src"
	switch o.kind {
	case calls.AllGather:
		parts, own = c.size, c.rank
	case calls.ReduceScatter:
		whole, part, parts, own = o.src, o.dst, c.size, c.rank
		wholeName, partName = partName, wholeName
	}
	switch {
	case parts == 1 && whole.Size() != part.Size():
		return cudaerr.Invalid("dst has %d bytes and src %d, and they must be equal", o.dst.Size(), o.src.Size())
	case whole.Size()%parts != 0 || whole.Size()/parts != part.Size():
		return cudaerr.Invalid("%s has %d bytes, so with %d ranks %s needs %d, but it has %d",
			partName, part.Size(), parts, wholeName, int64(parts)*int64(part.Size()), whole.Size())
	case whole.Overlaps(part) && part.Addr() != whole.Sub(own*part.Size(), 0).Addr():
		return cudaerr.Invalid("dst and src overlap, and not in the one way that works in place")
	}
	return nil
}
