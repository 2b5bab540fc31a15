package interp

import (
	"fmt"
	"math"

	"github.com/purecuda/purecuda/driver/cu"
)

// systemCalls has the functions that the driver provides. Each takes one thread's arguments, and returns its result.
var systemCalls = map[string]struct {
	arguments int
	run       func(w *warp, lane int, args []uint64) uint64
}{
	"vprintf": {2, func(w *warp, lane int, args []uint64) uint64 {
		p := printer{w: w, lane: lane, next: args[1]}
		return uint64(p.print(args[0]))
	}},
	"__assertfail": {5, func(w *warp, lane int, args []uint64) uint64 {
		text := func(i int) string { return w.cString(lane, args[i], math.MaxInt) }
		message := fmt.Sprintf("%s:%d: %s: assertion `%s` failed", text(1), uint32(args[2]), text(3), text(0))
		panic(&Error{Code: cu.ErrorAssert, Message: w.describe(lane, message)})
	}},
	"malloc": {1, func(w *warp, _ int, args []uint64) uint64 { return w.grid.Device.Allocate(args[0]) }},
	"free": {1, func(w *warp, lane int, args []uint64) uint64 {
		if args[0] != 0 && !w.grid.Device.Free(args[0]) {
			w.mistake(lane, cu.ErrorIllegalAddress, "free of %#x, which malloc did not return or which is already free", args[0])
		}
		w.cluster.forgetSegments()
		clear(w.cluster.buffers)
		return 0
	}},
}

// systemCall decodes a call of one of them. What they do can be seen from outside the cluster, so they need the turn.
func (d *decoder) systemCall(name string, args, results []argument) action {
	call := systemCalls[name]
	if call.run == nil || len(args) != call.arguments {
		d.refuse("a call of %s is not supported", name)
	}
	d.callsSystem = true
	return func(w *warp, mask uint32) {
		w.cluster.takeTurn()
		w.cluster.activity |= changed
		values := make([]uint64, len(args))
		for lane := range each(mask) {
			for i, a := range args {
				values[i] = w.argumentValue(lane, a)
			}
			result := call.run(w, lane, values)
			for _, r := range results {
				w.setResult(lane, r, result)
			}
		}
	}
}
