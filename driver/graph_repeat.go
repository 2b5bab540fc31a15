package driver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// This file finds, during the capture, the updatable functions that an update could not
// repeat faithfully.

const useGivenStream = "it must use its own parameter, and not a stream from outside"

var errWrongStream = cudaerr.Invalid("the Updatable function queued nothing on the stream that it was given; " + useGivenStream)

// checkRepeats returns an error if the part's function, run again at the end of the
// capture, gives other arguments. The first update would then change them unasked.
func (p *part) checkRepeats(op string, dryRun *core.Stream) (err error) {
	defer func() { p.outside, err = nil, cmp.Or(err, cudaerr.Wrap(op, p.next.release())) }()
	const advice = "; it reads a variable that the rest of the capture changes, so give it a copy"
	switch err := p.run(op, dryRun); {
	case errors.Is(err, core.ErrStreamClosed) && dryRun.Check(op) == nil:
		return cudaerr.Wrap(op, cannotChange(p.index, "it queues work on a stream that it was not given; "+useGivenStream))
	case errors.Is(err, ErrClosed) && dryRun.Check(op) == nil:
		return cudaerr.Wrap(op, cannotChange(p.index, "run again, it uses another buffer"+advice))
	case err != nil:
		return err
	}
	if difference := p.repeatDifference(); difference != "" {
		return cudaerr.Wrap(op, cannotChange(p.index, "run again, "+difference+advice))
	}
	return nil
}

// repeatDifference names the first thing in which p.next differs from the first run, or returns "".
func (p *part) repeatDifference() string {
	if difference := p.difference(); difference != "" {
		return difference
	}
	if p.current.child != nil {
		// Of other work than launches, only the objects can be compared.
		if o := p.changedObject(); o != nil {
			return fmt.Sprintf("it uses another %v", o.Class())
		}
		if !slices.Equal(p.current.uses, p.next.uses) {
			return "" // each run has its own temporaries, whose addresses may be among the arguments
		}
		if difference := p.current.log.difference(&p.next.log); difference != "" {
			return difference
		}
	}
	return p.current.log.changedArgument(&p.next.log)
}

// changedObject returns the first object from outside the function that only one of the
// runs uses, or that they come to in another order, or else nil.
func (p *part) changedObject() *core.Object {
	expected := p.outside
	for _, o := range p.next.uses {
		switch {
		case len(expected) > 0 && o == expected[0]:
			expected = expected[1:]
		case !isClosed(o):
			return o
		}
	}
	if len(expected) > 0 {
		return expected[0]
	}
	return nil
}

func isClosed(o *core.Object) bool { return o.Check() != nil }
