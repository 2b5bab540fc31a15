// Package opt holds the kernel compiler's optimiser, with a file for each pass.
//
// It does what NVIDIA's assembler does not: it unrolls loops, keeps small arrays
// in registers, removes and combines Go's checks, and narrows 64-bit arithmetic.
// Every pass keeps Go's meaning exactly, down to which check fails first and which
// stores have happened by then.
package opt

import (
	"fmt"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// Inliner finishes the calls that the front end could not.
type Inliner interface {
	InlineCalls() (progress bool, err error)
	CheckInlined() error
}

// Options change how the optimiser works, for testing it.
type Options struct {
	Verify bool // check the function after every pass
}

// Optimize improves f, and lowers its pointers to integers. It returns an
// [*ir.Error] if f turns out to need something that a GPU does not have.
func Optimize(f *ir.Func, inliner Inliner, options Options) error {
	o := &optimizer{f: f, options: options}
	if err := o.flatten(inliner); err != nil {
		return err
	}
	if err := checkEscapes(f); err != nil {
		return err
	}
	if err := lowerPointers(f); err != nil {
		return err
	}
	o.clean("lowering pointers")
	o.run("prove", prove)
	o.run("hoist", hoistInvariants)
	if o.run("unroll partially", unrollPartially) {
		o.run("prove", prove)
	}
	o.run("narrow", narrow)
	o.run("divide", expandDivisions)
	o.run("hoist", hoistInvariants)
	for o.run("predicate", predicate) {
	}
	o.run("merge checks", mergeChecks)
	o.run("atomics", finishAtomics)
	if err := f.Verify(); err != nil {
		panic(err)
	}
	return nil
}

type optimizer struct {
	f       *ir.Func
	options Options
}

// flatten repeats the passes that enable one another: a variable in a register
// reveals a function to inline, and an unrolled loop lets an array into registers.
func (o *optimizer) flatten(inliner Inliner) error {
	unroller := newUnroller()
	o.clean("translation")
	for {
		if o.run("promote", promote) {
			continue
		}
		inlined, err := inliner.InlineCalls()
		if err != nil {
			return err
		}
		if inlined {
			o.clean("inlining")
			continue
		}
		o.run("prove", prove)
		if !o.run("unroll", unroller.unrollFully) && !o.run("promote", promote) {
			return inliner.CheckInlined()
		}
	}
}

// run runs a pass, cleans up after it, and reports whether it changed anything.
func (o *optimizer) run(name string, pass func(*ir.Func) bool) bool {
	changed := pass(o.f)
	if changed {
		o.clean(name)
	} else {
		simplifyFlow(o.f) // an analysis may have added empty blocks
	}
	return changed
}

// clean repeats the cheap passes until they find nothing more.
func (o *optimizer) clean(after string) {
	o.verify(after)
	for changed := true; changed; {
		simplifyFlow(o.f)
		changed = numberValues(o.f)
		removeDeadCode(o.f)
		changed = simplifyFlow(o.f) || changed
		changed = changed || threadJumps(o.f)
		o.verify("cleaning up after " + after)
	}
}

func (o *optimizer) verify(after string) {
	if !o.options.Verify {
		return
	}
	if err := o.f.Verify(); err != nil {
		panic(fmt.Sprintf("after %s: %v\n%v", after, err, o.f))
	}
}

// cost estimates the instructions that values become.
func cost(values []*ir.Value) (n int) {
	for _, v := range values {
		switch v.Op {
		case ir.Assume, ir.Result, ir.Require, ir.Bitcast, ir.Trunc, ir.ExtU, ir.FNeg:
		case ir.DivS, ir.DivU, ir.RemS, ir.RemU, ir.FDiv, ir.FSqrt, ir.Print:
			n += 10
		default:
			n++
		}
	}
	return n
}

// speculable reports whether v may be computed where the program would not have.
// Inline PTX and division are too slow for that, and the divisor might be 0.
func speculable(v *ir.Value) bool {
	divides := ir.DivS <= v.Op && v.Op <= ir.RemU
	return v.Op.IsArithmetic() && (!divides || v.Args[1].IsConst() && v.Args[1].Int > 0)
}

func every[T any](list []T, ok func(T) bool) bool {
	for _, x := range list {
		if !ok(x) {
			return false
		}
	}
	return true
}
