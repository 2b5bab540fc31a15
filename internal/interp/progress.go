package interp

import (
	"fmt"
	"math/bits"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
)

// This file finds clusters that wait for others, and those that will never end.

// activity is a set of things that a cluster's threads have done.
type activity uint8

const (
	changed      activity = 1 << iota // wrote memory, arrived at an mbarrier or exited
	spun                              // looped after looking for a change
	syncedGlobal                      // made an atomic or volatile access to global memory
	readExternal                      // ...to memory that the host can write
	readTimer
	readClock
)

// progress is what a cluster has done since it last changed anything.
type progress struct {
	idle        int // rounds
	idleSeen    activity
	fingerprint uint64
	stuckSince  time.Time // when it was found to repeat itself, or zero
	turnRounds  int       // rounds with the grid's turn
}

// patience is how long a kernel that repeats itself may go on. It is long enough
// for a test to see its own deadline pass first.
const patience = 2 * time.Second

// nap keeps a kernel that only waits from using a whole core.
func nap() { time.Sleep(100 * time.Microsecond) }

// watchProgress runs after each round.
func (c *cluster) watchProgress() {
	const longTurn, longWait = 256, 64 // rounds
	if c.activity&changed != 0 {
		c.progress = progress{turnRounds: c.turnRounds}
		if c.hasTurn {
			c.grid.stuckTurns = 0
		}
	} else {
		c.idle++
		c.idleSeen |= c.activity
		c.compareFingerprints()
	}
	stuck := !c.stuckSince.IsZero()
	switch {
	case c.activity&syncedGlobal != 0:
		if c.turnRounds++; c.turnRounds == longTurn || c.idle > 0 && c.activity&spun != 0 {
			c.turnRounds = 0
			c.waitForOthers(stuck)
		}
	case c.idleSeen&(readTimer|readClock|syncedGlobal) != 0:
		if c.activity&readTimer != 0 && c.idle > longWait {
			nap()
		}
	case stuck && c.idleSeen&spun != 0:
		panic(&Error{cu.ErrorLaunchFailed, true, c.describeRunning("deadlock: the thread spins on shared memory that no thread will change")})
	case stuck && time.Since(c.stuckSince) > patience:
		panic(&Error{cu.ErrorLaunchTimeout, true, c.describeRunning("the thread is in a loop that never ends")})
	case stuck:
		nap()
	}
}

// waitForOthers passes the turn. If every cluster that can run is stuck, only
// the host or another stream can help.
func (c *cluster) waitForOthers(stuck bool) {
	g := c.grid
	if g.stuckTurns++; !stuck {
		g.stuckTurns = 0
	}
	if waiting := c.passTurn(); g.stuckTurns <= 2*waiting {
		g.stuckSince = time.Time{}
		return
	}
	nap()
	switch {
	case g.stuckSince.IsZero() || c.idleSeen&(readExternal|readTimer|readClock) != 0 || g.Device.Busy():
		g.stuckSince = time.Now()
	case time.Since(g.stuckSince) > patience:
		what := "deadlock: the thread spins on global memory that nothing changes"
		if g.fresh < g.total {
			what += fmt.Sprintf(", and only %d blocks fit on the GPU at once", g.Resident)
		}
		panic(&Error{cu.ErrorLaunchFailed, true, c.describeRunning(what)})
	}
}

// compareFingerprints finds out whether an idle cluster has come back to an
// earlier state. It looks ever more seldom, because a long computation is idle too.
func (c *cluster) compareFingerprints() {
	const first, longestCycle = 16, 6 // rounds
	if c.idle < first || !c.stuckSince.IsZero() {
		return
	}
	switch since := c.idle - 1<<(bits.Len(uint(c.idle))-1); {
	case since == 0:
		c.fingerprint = c.hashState()
	case since <= longestCycle && c.hashState() == c.fingerprint:
		c.stuckSince = time.Now()
	}
}

// hashState hashes where each thread is and what its registers hold.
//
//go:norace
func (c *cluster) hashState() (hash uint64) {
	mix := func(v uint64) { hash = (bits.RotateLeft64(hash, 29) ^ v) * 0x9E3779B97F4A7C15 }
	add := func(g group) {
		mix(uint64(g.pc)<<32 | uint64(g.mask))
		for f := g.frame; f != nil; f = f.caller {
			for i := range f.rows {
				for m := g.mask; m != 0; m &= m - 1 {
					mix(f.rows[i][lowest(m)])
				}
			}
		}
	}
	for _, w := range c.warps {
		for _, groups := range [][]group{w.ready, w.yielded} {
			for _, g := range groups {
				add(g)
			}
		}
		for _, wait := range w.waiting {
			add(wait.group)
		}
	}
	return hash
}

// describeRunning describes the first thread that is not blocked, between two rounds.
func (c *cluster) describeRunning(what string) string {
	for _, w := range c.warps {
		for _, groups := range [][]group{w.yielded, w.ready} {
			if len(groups) > 0 {
				g := groups[0]
				return w.describeAt(lowest(g.mask), &g.frame.fn.code[g.pc], what+c.describeMbarrier())
			}
		}
	}
	return fmt.Sprintf("kernel %s: %s", c.grid.kernel.name, what)
}

// reportDeadlock ends the kernel when every thread that has not exited is blocked.
func (c *cluster) reportDeadlock() {
	var (
		first   *warp
		blocked waiter
	)
	others := "too few threads arrive"
search:
	for _, w := range c.warps {
		for _, wait := range w.waiting {
			if first == nil {
				first, blocked = w, wait
			} else if wait.at != blocked.at {
				others = fmt.Sprintf("%s waits at %s", c.grid.locate(w.block.id, w.thread(lowest(wait.mask)), wait.at.site), c.grid.mnemonic(wait.at))
				break search
			}
		}
	}
	what := fmt.Sprintf("deadlock: the thread waits at %s, which not all threads reach: %s", c.grid.mnemonic(blocked.at), others)
	panic(&Error{cu.ErrorLaunchFailed, true, first.describeAt(lowest(blocked.mask), blocked.at, what)})
}

func (g *grid) mnemonic(in *instruction) string { return g.kernel.sites[in.site].Mnemonic() }
