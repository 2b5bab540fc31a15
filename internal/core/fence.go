package core

import (
	"context"
	"errors"
	"iter"
)

// Fence is the end of the queued work that may still use something: at most
// one mark for each stream. The zero Fence is done.
type Fence struct {
	first Mark
	rest  *[]Mark // rarely set, so a Fence stays three words
}

// FenceAt returns the fence of one mark.
func FenceAt(m Mark) Fence {
	var f Fence
	f.add(m)
	return f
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

// Single returns the fence's mark if it has no more than one.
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

// Done is [Mark.Done] for every mark.
func (f Fence) Done() bool {
	done := true
	for m := range f.Marks() {
		done = m.Done() && done // ask each, so that each gets its checkpoint
	}
	return done
}

// Wait waits until the fence is done or ctx ends. A fault counts as done.
func (f Fence) Wait(ctx context.Context) error {
	for m := range f.Marks() {
		if err := m.stream.dev.UnlessLost(m.Wait(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// Settle is [Mark.Settle] for every mark.
func (f Fence) Settle() error {
	var errs []error
	for m := range f.Marks() {
		errs = append(errs, m.Settle())
	}
	return errors.Join(errs...)
}
