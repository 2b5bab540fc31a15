package core

import (
	"context"
	"errors"
	"iter"
	"slices"
)

// Fence is the point after which no queued work uses something any more. It has at
// most one mark for each stream. The zero Fence is done.
type Fence struct {
	first Mark
	rest  *[]Mark // rarely set, so a Fence stays three words
}

// FenceAt returns the fence of one mark.
func FenceAt(m Mark) Fence {
	if m.Reached() {
		return Fence{}
	}
	return Fence{first: m}
}

func (f *Fence) add(m Mark) {
	switch {
	case m.Reached():
	case f.first.stream == nil:
		f.first = m
	case f.rest == nil:
		f.rest = &[]Mark{m}
	default:
		*f.rest = append(*f.rest, m)
	}
}

// And returns the fence that is done once both f and g are.
func (f Fence) And(g Fence) (both Fence) {
	marks := slices.Collect(f.Marks())
	for m := range g.Marks() {
		if i := slices.IndexFunc(marks, func(n Mark) bool { return n.stream == m.stream }); i >= 0 {
			marks[i].seq = max(marks[i].seq, m.seq)
		} else {
			marks = append(marks, m)
		}
	}
	for _, m := range marks {
		both.add(m)
	}
	return both
}

// Single returns the fence's first mark, and whether it has no others.
func (f Fence) Single() (Mark, bool) { return f.first, f.rest == nil }

// Marks yields the fence's marks.
func (f Fence) Marks() iter.Seq[Mark] {
	return func(yield func(Mark) bool) {
		if f.first.stream == nil || !yield(f.first) || f.rest == nil {
			return
		}
		for _, m := range *f.rest {
			if !yield(m) {
				return
			}
		}
	}
}

// Done reports whether [Mark.Done] holds for every mark.
func (f Fence) Done() bool {
	done := true
	for m := range f.Marks() {
		done = m.Done() && done // no short cut: asking is what records the checkpoint
	}
	return done
}

// Wait waits until the fence is done or ctx ends. A fault counts as done.
func (f Fence) Wait(ctx context.Context) error {
	for m := range f.Marks() {
		if err := m.stream.dev.IgnoreIfFaulted(m.Wait(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// WaitUninterruptibly is [Mark.WaitUninterruptibly] for every mark.
func (f Fence) WaitUninterruptibly() error {
	var errs []error
	for m := range f.Marks() {
		errs = append(errs, m.WaitUninterruptibly())
	}
	return errors.Join(errs...)
}
