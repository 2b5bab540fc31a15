package interp

import (
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/interp/alu"
	"github.com/purecuda/purecuda/internal/ptx"
)

// This file has the instructions that threads of a warp execute together.

func init() {
	decoders["shfl"] = (*decoder).shuffle
	decoders["vote"] = (*decoder).vote
	decoders["match"] = (*decoder).match
	decoders["redux"] = (*decoder).reduce
	decoders["elect"] = (*decoder).elect
	decoders["activemask"] = func(d *decoder) action {
		d.mods.Type()
		result := d.destination(d.operands(1, 1)[0])
		return func(w *warp, mask uint32) { fill(w.row(result), mask, uint64(mask)) }
	}
}

// collective is an instruction that waits for the threads that its member mask
// names. They may come to it in several groups, and even at different
// instructions, as long as those have the same name.
type collective struct {
	name    string
	members operand
	value   operand // what each thread brings
	// collect computes the results of the threads in mask, which are some or all
	// of the members, from the values that all have brought.
	collect func(w *warp, mask, members uint32, values *lanes)
	aligned bool // all must be at this very instruction, and collect runs once
}

// exchange holds what the threads that wait at collectives have brought.
type exchange struct {
	values, members lanes
}

func (c *collective) run(w *warp, mask uint32) {
	members := w.row(c.members)
	if named := uint32(members[lowest(mask)]); named&w.live == mask && (c.members < 0 || holding(members, named)&mask == mask) {
		values := &w.cluster.scratch[1] // a copy, because a result may go to the same register
		*values = *w.row(c.value)
		w.shareViews(mask)
		c.collect(w, mask, mask, values)
		return
	}
	for lane := range each(mask) {
		if members[lane]>>lane&1 == 0 {
			w.mistake(lane, cu.ErrorIllegalInstruction, "the thread is lane %d, which its member mask %#08x does not include", lane, uint32(members[lane]))
		}
	}
	assign(&w.exchange.values, mask, w.row(c.value))
	assign(&w.exchange.members, mask, members)
	w.suspend(mask, waiter{collective: c})
	w.settleCollectives()
}

// meets reports whether two waiters are at the same operation.
func (a *waiter) meets(b *waiter) bool {
	if a.collective == nil || b.collective == nil {
		return false
	}
	return a.collective.name == b.collective.name && (!a.collective.aligned || a.at == b.at && a.frame == b.frame)
}

// settleCollectives completes every collective whose members have all arrived or exited.
func (w *warp) settleCollectives() {
	for i := range w.waiting {
		var present uint32
		for j := range w.waiting {
			if w.waiting[i].meets(&w.waiting[j]) {
				present |= w.waiting[j].mask
			}
		}
		for left := w.waiting[i].mask & present; left != 0; {
			named := uint32(w.exchange.members[lowest(left)])
			same := holding(&w.exchange.members, named) & present
			if left &^= same; named&w.live&^same == 0 {
				w.completeCollective(same)
				present &^= same
			}
		}
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(wait waiter) bool { return wait.mask == 0 })
}

// shareViews passes on what each member has acquired from other threads, though not what it has
// done itself. It is common for one thread to take a lock or a ticket and tell the others by a shuffle.
func (w *warp) shareViews(members uint32) {
	if w.views != nil {
		w.acquire(members, w.viewOf(members))
	}
}

func (w *warp) completeCollective(members uint32) {
	w.shareViews(members)
	for i := range w.waiting {
		part := w.waiting[i]
		if part.mask &= members; part.mask == 0 {
			continue
		}
		w.waiting[i].mask &^= members
		w.finish(part, func() {
			switch c := part.collective; {
			case !c.aligned:
				c.collect(w, part.mask, members, &w.exchange.values)
			case part.mask>>lowest(members)&1 != 0:
				c.collect(w, members, members, &w.exchange.values)
			}
		})
	}
}

// collective decodes the member mask, which is the last of n operands. Without
// .sync, as before sm_70, there is none, and whichever threads are running take part.
func (d *decoder) collective(n int, value operand, collect func(w *warp, mask, members uint32, values *lanes)) action {
	if !d.in.Has("sync") {
		d.operands(n-1, n-1)
		return func(w *warp, mask uint32) {
			values := *w.row(value)
			collect(w, mask, mask, &values)
		}
	}
	d.mods.Flag("sync")
	c := &collective{name: d.in.Mnemonic(), members: d.source(d.operands(n, n)[n-1], ptx.B32), value: value, collect: collect}
	return c.run
}

// wholeWarp returns an action for a .sync.aligned instruction. It runs once every
// thread of the warp that has not exited has reached it, and is given those threads.
func (d *decoder) wholeWarp(run action) action {
	c := &collective{name: d.in.Mnemonic(), members: d.constant(allLanes), value: d.constant(0), aligned: true}
	c.collect = func(w *warp, mask, _ uint32, _ *lanes) { run(w, mask) }
	return c.run
}

func (d *decoder) warpBarrier() action {
	return d.collective(1, d.constant(0), func(w *warp, mask, members uint32, _ *lanes) {
		if mask>>lowest(members)&1 != 0 {
			w.synchronize(members)
		}
	})
}

func (d *decoder) shuffle() action {
	mode, operands := d.mods.Take("up", "down", "bfly", "idx"), d.operands(4, 5)
	d.require(mode != "" && d.mods.Type() == ptx.B32)
	value, b, c := d.source(operands[1], ptx.B32), d.source(operands[2], ptx.B32), d.source(operands[3], ptx.B32)
	result, inRange := d.pair(operands[0])
	return d.collective(5, value, func(w *warp, mask, members uint32, values *lanes) {
		amounts, clamps, out, valid := w.row(b), w.row(c), w.row(result), w.row(inRange)
		for lane := range each(mask) {
			amount, segment := int(amounts[lane]&31), int(clamps[lane]>>8&31)
			bound := lane&segment | int(clamps[lane]&31)&^segment
			var from int
			switch mode[0] {
			case 'u':
				from = lane - amount
			case 'd':
				from = lane + amount
			case 'b':
				from = lane ^ amount
			default:
				from = lane&segment | amount&^segment
			}
			ok := from <= bound
			if mode[0] == 'u' {
				ok = from >= bound
			}
			if !ok {
				from = lane
			}
			// What a thread that does not take part would give is undefined.
			if out[lane], valid[lane] = poison, bit(ok); members>>from&1 != 0 {
				out[lane] = values[from]
			}
		}
	})
}

func (d *decoder) vote() action {
	mode, operands := d.mods.Take("all", "any", "uni", "ballot"), d.operands(2, 3)
	d.require(mode != "" && d.mods.Type() != "")
	value, result := d.source(operands[1], ptx.Pred), d.destination(operands[0])
	return d.collective(3, value, func(w *warp, mask, members uint32, values *lanes) {
		ayes := truth(values) & members
		outcome := uint64(ayes)
		switch mode {
		case "all":
			outcome = bit(ayes == members)
		case "any":
			outcome = bit(ayes != 0)
		case "uni":
			outcome = bit(ayes == 0 || ayes == members)
		}
		fill(w.row(result), mask, outcome)
	})
}

func (d *decoder) match() action {
	mode, t, operands := d.mods.Take("any", "all"), d.mods.Type(), d.operands(3, 3)
	d.require(mode != "" && (t == ptx.B32 || t == ptx.B64))
	value, unused := d.source(operands[1], t), 64-8*t.Size()
	result, unanimous := d.pair(operands[0])
	return d.collective(3, value, func(w *warp, mask, members uint32, values *lanes) {
		for lane := range each(mask) {
			var same uint32
			for other := range each(members) {
				same |= uint32(bit((values[other]^values[lane])<<unused == 0)) << other
			}
			if mode == "all" && same != members {
				same = 0
			}
			w.row(result)[lane], w.row(unanimous)[lane] = uint64(same), bit(same == members)
		}
	})
}

func (d *decoder) reduce() action {
	operation, t, operands := d.mods.Take("add", "min", "max", "and", "or", "xor"), d.mods.Type(), d.operands(3, 3)
	combine := alu.Reduction(operation, t, false)
	d.require(combine != nil && !t.IsFloat())
	value, result := d.source(operands[1], t), d.destination(operands[0])
	return d.collective(3, value, func(w *warp, mask, members uint32, values *lanes) {
		total := values[lowest(members)]
		for lane := range each(members & (members - 1)) {
			total = combine(total, values[lane], 0, 0)
		}
		fill(w.row(result), mask, total)
	})
}

func (d *decoder) elect() action {
	leader, chosen := d.pair(d.operands(2, 2)[0])
	return d.collective(2, d.constant(0), func(w *warp, mask, members uint32, _ *lanes) {
		for lane := range each(mask) {
			w.row(leader)[lane], w.row(chosen)[lane] = uint64(lowest(members)), bit(lane == lowest(members))
		}
	})
}
