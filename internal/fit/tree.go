package fit

// The free ranges of a list form a treap, in the order of preference: the
// smallest first, then the oldest segment, then the lowest offset.

func (r *Range[T]) less(s *Range[T]) bool {
	switch {
	case r.Size != s.Size:
		return r.Size < s.Size
	case r.segment.age != s.segment.age:
		return r.segment.age < s.segment.age
	}
	return r.Offset < s.Offset
}

// lesser returns the preferred of two ranges, either of which may be nil.
func lesser[T Tag[T]](a, b *Range[T]) *Range[T] {
	if a == nil || b != nil && b.less(a) {
		return b
	}
	return a
}

// priority is the treap's pseudo-random priority: a hash of where r starts.
func (r *Range[T]) priority() uint64 {
	const odd = 0x9e3779b97f4a7c15
	x := (r.segment.age<<40 + uint64(r.Offset)) * odd
	return (x ^ x>>32) * odd
}

// childToward returns r's link to the subtree in which s belongs.
func (r *Range[T]) childToward(s *Range[T]) **Range[T] {
	if s.less(r) {
		return &r.left
	}
	return &r.right
}

func insert[T Tag[T]](link **Range[T], r *Range[T]) {
	for priority := r.priority(); *link != nil && (*link).priority() > priority; {
		link = (*link).childToward(r)
	}
	// The subtree that r replaces is split into the ranges before r and those after it.
	n, left, right := *link, &r.left, &r.right
	for *link = r; n != nil; {
		if n.less(r) {
			*left, left, n = n, &n.right, n.right
		} else {
			*right, right, n = n, &n.left, n.left
		}
	}
	*left, *right = nil, nil
}

func remove[T Tag[T]](link **Range[T], r *Range[T]) {
	for *link != r {
		link = (*link).childToward(r)
	}
	left, right := r.left, r.right
	r.left, r.right = nil, nil
	for left != nil && right != nil {
		if left.priority() > right.priority() {
			*link, link, left = left, &left.right, left.right
		} else {
			*link, link, right = right, &right.left, right.left
		}
	}
	if *link = left; left == nil {
		*link = right
	}
}

// first returns the most preferred range under r that can serve q.
func (r *Range[T]) first(q Request) *Range[T] {
	for ; r != nil; r = r.right {
		if r.Size < q.Size {
			continue
		}
		if found := r.left.first(q); found != nil {
			return found
		}
		if q.allows(r.segment.releaseUnit) {
			return r
		}
	}
	return nil
}

func (r *Range[T]) appendTo(all []*Range[T]) []*Range[T] {
	for ; r != nil; r = r.right {
		all = append(r.left.appendTo(all), r)
	}
	return all
}
