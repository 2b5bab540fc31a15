package fit

// List is a set of free ranges, no two of which adjoin. The zero List is empty.
type List[T Tag[T]] struct {
	small, large, arena *Range[T] // trees, by the kind of segment
}

func (l *List[T]) tree(r *Range[T]) **Range[T] {
	switch {
	case r.segment.age == 0:
		return &l.arena
	case r.segment.releaseUnit <= Granularity:
		return &l.small
	}
	return &l.large
}

func (l *List[T]) insert(r *Range[T]) {
	r.list = l
	insert(l.tree(r), r)
}

// Add frees r into l, and returns the range that it has become part of.
func (l *List[T]) Add(r *Range[T]) *Range[T] {
	if next := r.after; next != nil && next.list == l {
		l.Remove(next)
		r.mergeNext()
	}
	if prev := r.before; prev != nil && prev.list == l {
		l.Remove(prev)
		prev.mergeNext()
		r = prev
	}
	l.insert(r)
	return r
}

// AddMergingSmaller is like Add, but also moves into l the neighbours of r in
// other that are no larger than r. Left in other, such small ranges would keep the
// ranges of l from merging.
func (l *List[T]) AddMergingSmaller(r *Range[T], other *List[T]) {
	for _, neighbour := range [...]*Range[T]{r.before, r.after} {
		if neighbour != nil && neighbour.list == other && neighbour.Size <= r.Size {
			other.Remove(neighbour)
			l.Add(neighbour)
		}
	}
	l.Add(r)
}

// Remove takes r, which is in l, out of it.
func (l *List[T]) Remove(r *Range[T]) {
	r.list = nil
	remove(l.tree(r), r)
}

// Empty reports whether l has no ranges.
func (l *List[T]) Empty() bool { return l.small == nil && l.large == nil && l.arena == nil }

// Ranges returns what l holds now.
func (l *List[T]) Ranges() []*Range[T] {
	return l.arena.appendTo(l.large.appendTo(l.small.appendTo(nil)))
}

// Best returns the range that should serve a request, or nil. Either list may be nil.
func Best[T Tag[T]](a, b *List[T], q Request) *Range[T] {
	// Segments come first, since what is left free in the arena can still grow.
	if r := lesser(a.best(q), b.best(q)); r != nil || !q.allows(Chunk) {
		return r
	}
	return lesser(a.bestInArena(q), b.bestInArena(q))
}

func (l *List[T]) bestInArena(q Request) *Range[T] {
	if l == nil {
		return nil
	}
	return l.arena.first(q)
}

func (l *List[T]) best(q Request) (r *Range[T]) {
	if l == nil {
		return nil
	}
	if q.Size <= Granularity {
		r = l.small.first(q)
	}
	if q.Size > Small || q.Anywhere {
		r = lesser(r, l.large.first(q))
	}
	return r
}

// MergeRun looks for a run of adjoining ranges, of l and of other, that would
// serve the request if it were one. It moves the shortest such run into l, and
// reports whether there was any.
func (l *List[T]) MergeRun(other *List[T], q Request) bool {
	free := func(r *Range[T]) bool { return r != nil && (r.list == l || r.list == other) }
	var best *Range[T]
	bestSize := 0
	for _, start := range l.Ranges() {
		if free(start.before) {
			start = start.before
		}
		if free(start.before) || !q.allows(start.segment.releaseUnit) {
			continue // this run was already measured from an earlier range of l
		}
		size := 0
		for r := start; free(r); r = r.after {
			size += r.Size
		}
		if size >= q.Size && (best == nil || size < bestSize) {
			best, bestSize = start, size
		}
	}
	if best == nil {
		return false
	}
	best.list.Remove(best)
	for best.Size < q.Size {
		best.after.list.Remove(best.after)
		best.mergeNext()
	}
	l.Add(best)
	return true
}

// Gap chooses where to grow an arena whose unmapped ranges are l. It returns the
// gap that needs the least new memory to fit size bytes, counting the free ranges
// of a and b directly before it, and how much to map at the gap's start. If no gap
// is large enough, it returns nil.
func (l *List[T]) Gap(a, b *List[T], size int) (best *Range[T], need int) {
	for _, gap := range l.Ranges() {
		short := size
		for r := gap.before; r != nil && r.list != nil && (r.list == a || r.list == b); r = r.before {
			short -= r.Size
		}
		if n := roundUp(max(short, 1), Granularity); n <= gap.Size && (best == nil || n < need) {
			best, need = gap, n
		}
	}
	return best, need
}
