package alloc

import (
	"context"
	"slices"
	"time"

	"github.com/purecuda/purecuda/internal/core"
)

// markReached is like [core.Mark.Done], but does not call the driver.
func markReached(m core.Mark) bool { return m.Reached() || m.Stream().Device().Health() != nil }

// waitForMark waits until nothing before m can still run, or ctx ends.
func waitForMark(ctx context.Context, m core.Mark) error {
	if core.FenceAt(m).Wait(ctx) == nil {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return m.WaitUninterruptibly() // the driver's events have failed, and this has another way
}

// maxPollInterval is how late waitForAny may notice a mark other than the first.
const maxPollInterval = 8 * time.Millisecond

// waitForAny waits until at least one of the marks is done, and returns the others.
func waitForAny(ctx context.Context, marks []core.Mark) ([]core.Mark, error) {
	for interval, n := time.Millisecond, len(marks); len(marks) == n; interval = min(2*interval, maxPollInterval) {
		briefly, cancel := context.WithTimeout(ctx, interval)
		err := waitForMark(briefly, marks[0])
		timedOut := briefly.Err() != nil
		cancel()
		switch {
		case err == nil:
			marks = marks[1:]
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !timedOut:
			return nil, err
		}
		marks = slices.DeleteFunc(marks, core.Mark.Done)
	}
	return marks, nil
}
