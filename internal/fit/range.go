// Package fit decides where blocks go within segments of memory, and how large
// a new segment should be. It knows nothing of streams or drivers, and does no
// locking.
//
// A segment is cut into adjoining ranges. A free range is in one [List], which
// joins it with its neighbours there. Callers keep several lists when not all
// free memory is free for everyone.
package fit

// Tag is what a caller keeps with a range. The parts of a range that is split
// get a copy each.
type Tag[T any] interface {
	// Join returns the tag of a range that has been merged with a neighbour.
	Join(neighbour T) T
}

// Range is part of a segment.
type Range[T Tag[T]] struct {
	Offset, Size int
	Tag          T

	segment       *segment
	before, after *Range[T] // its neighbours in the segment

	list        *List[T] // nil unless it is free
	left, right *Range[T]
}

type segment struct {
	size        int
	releaseUnit int    // memory is released in units of this size, so one live block can hold this much
	age         uint64 // lower is older
}

// NewSegment returns the one range of a new segment, which is released whole.
// Ages are distinct, count up, and are not 0.
func NewSegment[T Tag[T]](size int, age uint64, tag T) *Range[T] {
	return &Range[T]{Size: size, Tag: tag, segment: &segment{size, size, age}}
}

// NewArena returns the one range of a segment whose memory comes and goes in
// chunks of up to [Chunk] bytes. Its gaps are ranges in a list of their own.
func NewArena[T Tag[T]](size int, tag T) *Range[T] {
	return &Range[T]{Size: size, Tag: tag, segment: &segment{size, Chunk, 0}}
}

// Whole reports whether r is all of its segment.
func (r *Range[T]) Whole() bool { return r.Size == r.segment.size }

// Take removes the first size bytes of a free range from its list, as r itself.
// The rest stays free.
func (r *Range[T]) Take(size int) {
	l := r.list
	l.Remove(r)
	if r.Size > size {
		l.insert(r.Split(size))
	}
}

// Split shortens r, which is in no list, to size bytes, and returns the rest.
func (r *Range[T]) Split(size int) *Range[T] {
	rest := &Range[T]{Offset: r.Offset + size, Size: r.Size - size, Tag: r.Tag, segment: r.segment, before: r, after: r.after}
	if r.after != nil {
		r.after.before = rest
	}
	r.Size, r.after = size, rest
	return rest
}

// Serves reports whether the request fits in r, and may go in r's segment.
func (r *Range[T]) Serves(q Request) bool { return r.Size >= q.Size && q.allows(r.segment.releaseUnit) }

// Carve removes size bytes at offset from a free range, and returns them. What
// lies on either side stays free.
func (r *Range[T]) Carve(offset, size int) *Range[T] {
	if offset == r.Offset {
		r.Take(size)
		return r
	}
	l := r.list
	r.Take(offset - r.Offset)
	middle := r.after
	middle.Take(size)
	l.insert(r)
	return middle
}

// mergeNext merges r with the range after it. Neither is in a list.
func (r *Range[T]) mergeNext() {
	next := r.after
	r.Size += next.Size
	r.Tag = r.Tag.Join(next.Tag)
	if r.after = next.after; r.after != nil {
		r.after.before = r
	}
	next.before, next.after = nil, nil
}
