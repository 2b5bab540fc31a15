package interp

import (
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ptx"
)

func init() { decoders["call"] = (*decoder).call }

const (
	maxStack = 512 << 10 // bytes of local memory for each thread, as on a GPU
	// Each call that has not returned also counts this many bytes, and 4 for each register.
	callOverhead = 64
)

// frame is one call of a function, by the threads of a warp that made it together.
type frame struct {
	fn    *function
	rows  []lanes
	local uint64 // where its variables start in each thread's local memory
	depth int
	saved uint64 // what it and its callers count for their registers

	inside  uint32 // the threads that have not returned
	caller  *frame
	resume  int32      // the instruction after the call
	args    []argument // where the caller has them
	results []argument // where the caller wants them

	pointers *pointers // nil until they are needed
}

// argument is where a value that is passed or returned lies in a frame: in rows, or else in local memory.
type argument struct {
	rows    []operand
	rowSize int
	offset  uint64
	size    int
	words   []operand // of a call's argument: see decoder.passedWords
}

func (d *decoder) argument(o ptx.Operand, t ptx.Type) argument {
	name, _ := o.(ptx.Name)
	v := d.scope.variable(string(name))
	switch {
	case v != nil && v.Space == ptx.Param && !v.ofKernel:
		return argument{offset: v.offset, size: int(v.Size())}
	case v != nil && v.Space == ptx.Reg:
		n := d.width(o)
		return argument{rows: d.sources(o, t, n), rowSize: v.ElementSize() / n, size: v.ElementSize()}
	}
	return argument{rows: []operand{d.source(o, t)}, rowSize: 8, size: 8}
}

// arguments decodes a call's list of arguments or results. The formal ones are known if the call is direct.
func (d *decoder) arguments(list ptx.List, formal []*ptx.Variable) (args []argument) {
	for i, o := range list {
		t := ptx.B64
		if _, isFloat32 := o.(ptx.Float32); isFloat32 {
			t = ptx.F32
		}
		if i < len(formal) {
			t = formal[i].Type
		}
		args = append(args, d.argument(o, t))
	}
	return args
}

// call decodes "call (results), target, (arguments), prototype", where all but the target may be missing.
func (d *decoder) call() action {
	d.mods.Flag("uni")
	operands := d.operands(1, 4)
	resultList, hasResults := operands[0].(ptx.List)
	if hasResults {
		operands = d.operands(2, 4)[1:]
	}
	var argumentList ptx.List
	if len(operands) > 1 {
		argumentList, _ = operands[1].(ptx.List)
	}
	name, _ := operands[0].(ptx.Name)
	callee := d.checked.Function(string(name))
	if d.register(name) != nil {
		callee = nil
	}
	var formal []*ptx.Variable
	if callee != nil {
		formal = callee.Params
	}
	args, results := d.arguments(argumentList, formal), d.arguments(resultList, nil)
	for i := range args {
		args[i].words = d.passedWords(args[i])
	}
	d.passed = nil
	for _, r := range results {
		d.require(!slices.ContainsFunc(r.rows, func(o operand) bool { return o < 0 }))
		d.writes = append(d.writes, r.rows...)
	}
	switch {
	case callee == nil:
		d.indirect = true
		return indirectCall(d.source(operands[0], ptx.B64), args, results)
	case callee.Body == nil:
		return d.systemCall(callee.Name, args, results)
	case callee.Kernel:
		d.refuse("the kernel %s cannot be called", callee.Name)
	}
	fn := d.function(callee)
	return func(w *warp, mask uint32) { w.call(mask, fn, args, results) }
}

func indirectCall(target operand, args, results []argument) action {
	return func(w *warp, mask uint32) {
		for mask != 0 {
			address := w.row(target)[lowest(mask)]
			same, fn := holding(w.row(target), uint32(address))&mask, w.grid.kernel.byAddress[address]
			if fn == nil {
				w.mistake(lowest(mask), cu.ErrorInvalidPc, "call of %#x, which is not the address of a function", address)
			}
			w.call(same, fn, args, results)
			mask &^= same
		}
	}
}

func (w *warp) call(mask uint32, fn *function, args, results []argument) {
	caller := w.frame
	local := roundUp(caller.local+caller.fn.locals.end, max(fn.locals.align, 1))
	saved := caller.saved + callOverhead + 4*uint64(fn.registers)
	switch {
	case len(args) != len(fn.params) || len(results) != len(fn.results):
		w.mistake(lowest(mask), cu.ErrorIllegalInstruction, "%s has %d parameters and %d results, but the call has %d and %d",
			fn.name, len(fn.params), len(fn.results), len(args), len(results))
	case saved+local+fn.locals.end > maxStack:
		w.mistake(lowest(mask), cu.ErrorHardwareStackError, "the stack overflows in a call of %s, %d calls deep", fn.name, caller.depth+1)
	}
	var f *frame
	if free := w.frames[fn]; len(free) > 0 {
		f, w.frames[fn] = free[len(free)-1], free[:len(free)-1]
	} else {
		f = newFrame(fn)
	}
	*f = frame{fn: fn, rows: f.rows, local: local, depth: caller.depth + 1, saved: saved, inside: mask, caller: caller, resume: w.pc, args: args, results: results}
	for slot := fn.slots[0]; slot < fn.slots[1]; slot++ {
		w.cluster.segments[slot] = noSegment // this call may be given other buffers than the last
	}
	w.enter(f, mask)
	for i, a := range args {
		w.pass(mask, f, fn.params[i], caller, a)
	}
	w.jump(group{f, 0, mask}, 1)
}

func newFrame(fn *function) *frame { return &frame{fn: fn, rows: make([]lanes, fn.registers)} }

// enter poisons a frame, so that no run depends on what used its memory before.
func (w *warp) enter(f *frame, mask uint32) {
	for _, o := range f.fn.unset {
		fill(&f.rows[o], allLanes, poison)
	}
	if f.fn.locals.end == 0 {
		return
	}
	end := int(f.local + f.fn.locals.end)
	for lane := range each(mask) {
		if stack := w.stacks[lane]; len(stack) < end {
			w.stacks[lane] = slices.Grow(stack, end-len(stack))[:end]
		}
		poisonBytes(w.stacks[lane][f.local:end])
	}
}

func poisonBytes(b []byte) {
	for n := copy(b, "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"); n < len(b); {
		n += copy(b[n:], b[:n])
	}
}

func (w *warp) returnFromCall(mask uint32) {
	f := w.frame
	for i, r := range f.results {
		w.pass(mask, f.caller, r, f, f.fn.results[i])
	}
	w.jump(group{f.caller, f.resume, mask}, 0)
	if f.inside &^= mask; f.inside == 0 {
		if w.frames == nil {
			w.frames = map[*function][]*frame{}
		}
		w.frames[f.fn] = append(w.frames[f.fn], f)
	}
}

// pass copies an argument or a result from one frame to another.
func (w *warp) pass(mask uint32, toFrame *frame, to argument, fromFrame *frame, from argument) {
	for lane := range each(mask) {
		var buffer [64]byte // the longest vector
		value := buffer[:]
		if w.rows = fromFrame.rows; from.rows != nil {
			w.pack(value, lane, from.rows, from.rowSize)
		} else {
			value = w.stacks[lane][fromFrame.local+from.offset:][:from.size]
		}
		if w.rows = toFrame.rows; to.rows != nil {
			copy(buffer[:], value)
			w.unpack(buffer[:], lane, to.rows, to.rowSize)
		} else {
			copy(w.stacks[lane][toFrame.local+to.offset:][:to.size], value)
		}
	}
	w.rows = w.frame.rows
}

// argumentValue returns the first 8 bytes of one thread's argument.
func (w *warp) argumentValue(lane int, a argument) uint64 {
	var bytes [64]byte
	if a.rows != nil {
		w.pack(bytes[:], lane, a.rows, a.rowSize)
	} else {
		copy(bytes[:], w.stacks[lane][w.frame.local+a.offset:][:a.size])
	}
	return getBytes(bytes[:], 8)
}

func (w *warp) setResult(lane int, a argument, value uint64) {
	var bytes [64]byte
	putBytes(bytes[:], 8, value)
	if a.rows != nil {
		w.unpack(bytes[:], lane, a.rows, a.rowSize)
	} else {
		copy(w.stacks[lane][w.frame.local+a.offset:][:a.size], bytes[:])
	}
}
