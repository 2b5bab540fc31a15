package fit

// List is a set of free ranges, no two of which adjoin. The zero List is empty.
type List[T Tag[T]] struct {
	small, large, arena *Range[T] // trees, by the kind of segment
}

func (l *List[T]) tree(r *Range[T]) **Range[T] {
	switch {
	case r.segment.age == 0:
		return &l.arena
	case r.segment.unit <= Grain:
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
		r.swallowNext()
	}
	if prev := r.before; prev != nil && prev.list == l {
		l.Remove(prev)
		prev.swallowNext()
		r = prev
	}
	l.insert(r)
	return r
}

// Absorb is Add, and first joins r with its neighbours in other that are no
// larger than itself. Left between ranges of l, those would keep them apart.
func (l *List[T]) Absorb(r *Range[T], other *List[T]) {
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
	if r := lesser(a.best(q), b.best(q)); r != nil || !q.suits(Chunk) {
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
	if q.Size <= Grain {
		r = l.small.first(q)
	}
	if q.Size > Small || q.Anywhere {
		r = lesser(r, l.large.first(q))
	}
	return r
}

// Annex looks for a run of adjoining ranges, of l and of other, that would
// serve the request if it were one. It moves the shortest such run into l, and
// reports whether there was any.
func (l *List[T]) Annex(other *List[T], q Request) bool {
	free := func(r *Range[T]) bool { return r != nil && (r.list == l || r.list == other) }
	var best *Range[T]
	bestSize := 0
	for _, start := range l.Ranges() {
		if free(start.before) {
			start = start.before
		}
		if free(start.before) || !q.suits(start.segment.unit) {
			continue // an earlier range of l stands for this run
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
		best.swallowNext()
	}
	l.Add(best)
	return true
}

// Gap returns the range of l, the gaps of an arena, where the least new memory
// makes room for size bytes, given the ranges of a and b just before it. That
// much is needed at the gap's start. If no gap will do, it returns nil.
func (l *List[T]) Gap(a, b *List[T], size int) (best *Range[T], need int) {
	for _, gap := range l.Ranges() {
		short := size
		for r := gap.before; r != nil && r.list != nil && (r.list == a || r.list == b); r = r.before {
			short -= r.Size
		}
		if n := roundUp(max(short, 1), Grain); n <= gap.Size && (best == nil || n < need) {
			best, need = gap, n
		}
	}
	return best, need
}
