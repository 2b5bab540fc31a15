package interp

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ptx"
)

func init() {
	decoders["bra"] = (*decoder).branch
	decoders["brx"] = (*decoder).indexedBranch
	decoders["ret"] = (*decoder).leave
	decoders["exit"] = (*decoder).leave
	decoders["trap"] = (*decoder).trap
	decoders["brkpt"] = (*decoder).trap
	decoders["nanosleep"] = (*decoder).sleep
	// These affect only speed or profiling. Launches never overlap, so there is nothing for griddepcontrol to wait for.
	for _, opcode := range []string{"prefetch", "prefetchu", "applypriority", "discard", "pmevent", "setmaxnreg", "griddepcontrol"} {
		decoders[opcode] = (*decoder).ignore
	}
	decoders["createpolicy"] = func(d *decoder) action {
		d.ignore()
		policy := d.destination(d.operands(1, 4)[0])
		return func(w *warp, mask uint32) { fill(w.row(policy), mask, 0) }
	}
}

func (d *decoder) ignore() action {
	for !d.mods.Done() {
		d.mods.TakeFunc(func(string) bool { return true })
	}
	return nil
}

// branchTo marks the current instruction as a branch, and returns the slice that will hold its targets.
func (d *decoder) branchTo(labels ...ptx.Operand) []int32 {
	d.mods.Flag("uni")
	targets := make([]int32, len(labels))
	for i, label := range labels {
		place := d.label(label)
		d.fixups = append(d.fixups, func() { targets[i] = *place })
	}
	d.next.targets, d.next.jumps = targets, true
	return targets
}

func (d *decoder) branch() action {
	target := &d.branchTo(d.operands(1, 1)[0])[0]
	return func(w *warp, mask uint32) { w.jump(group{w.frame, *target, mask}, int(w.pc-*target)) }
}

func (d *decoder) indexedBranch() action {
	operands := d.operands(2, 2)
	d.require(d.mods.Flag("idx"))
	name, _ := operands[1].(ptx.Name)
	var labels []ptx.Operand
	for s := d.scope; s != nil && labels == nil; s = s.outer {
		if list := s.targets[string(name)]; list != nil {
			for _, label := range list.Names {
				labels = append(labels, ptx.Name(label))
			}
		}
	}
	index, targets := d.source(operands[0], ptx.U32), d.branchTo(labels...)
	return func(w *warp, mask uint32) {
		for from := w.pc; mask != 0; {
			i := uint32(w.row(index)[lowest(mask)])
			same := holding(w.row(index), i) & mask
			if uint64(i) >= uint64(len(targets)) {
				w.mistake(lowest(mask), cu.ErrorInvalidPc, "the branch has %d targets, and its index is %d", len(targets), i)
			}
			w.jump(group{w.frame, targets[i], same}, int(from-targets[i]))
			mask &^= same
		}
	}
}

func (d *decoder) leave() action {
	d.operands(0, 0)
	d.mods.Flag("uni")
	d.next.leaves, d.next.jumps = true, true
	if d.kernel || d.in.Opcode == "exit" {
		return (*warp).exit
	}
	return (*warp).returnFromCall
}

func (d *decoder) trap() action {
	d.next.jumps = true
	opcode := d.in.Opcode
	return func(w *warp, mask uint32) {
		panic(&Error{Code: cu.ErrorLaunchFailed, Message: w.describe(lowest(mask), "the thread executed "+opcode)})
	}
}

// sleep decodes nanosleep, which may last no time at all. It advances the clock, and lets other threads run.
func (d *decoder) sleep() action {
	const longest, cyclesPerNanosecond = 1e6, 2
	duration := d.source(d.operands(1, 1)[0], d.mods.Type())
	return func(w *warp, mask uint32) {
		w.cluster.steps += uint64(min(uint32(w.row(duration)[lowest(mask)]), longest)) * cyclesPerNanosecond / cyclesPerStep
		w.budget = 0
	}
}
