package collective

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
)

// maxRanks is far more than any cluster has, and keeps a wrong size from taking all memory.
const maxRanks = 1 << 20

func checkRank(rank, size int) error {
	if size < 1 || size > maxRanks || rank < 0 || rank >= size {
		return cudaerr.Invalid("there is no rank %d among %d: a communicator has 1 to %d ranks, numbered from 0", rank, size, maxRanks)
	}
	return nil
}

const joinOp = "join communicator"

// JoinOption is an option of [Join], [JoinAll] and [Job.Join].
type JoinOption func(*joinOptions)

type joinOptions struct{ closeTimeout *time.Duration }

// CloseTimeout sets how long closing the communicator, or its device, waits for queued operations
// before it aborts them. The default is five seconds.
func CloseTimeout(d time.Duration) JoinOption { return func(o *joinOptions) { o.closeTimeout = &d } }

// Join makes dev the given rank, of size in all, in the communicator that id names. It returns
// when all ranks have joined, or ctx ends. Each rank needs a GPU of its own. The caller closes the
// Comm, or leaves that to the device.
//
// If NCCL cannot be loaded, the error matches [driver.ErrUnavailable].
func Join(ctx context.Context, dev *driver.Device, id ID, rank, size int, options ...JoinOption) (*Comm, error) {
	if err := id.check(); err != nil {
		return nil, cudaerr.Wrap(joinOp, err)
	}
	return join(ctx, dev, rank, size, options, func(t calls.Table, c cu.Context) (calls.Communicator, error) {
		return libraryFor(t).StartJoin(c, id.raw, rank, size)
	})
}

// A joiner begins to join the communicator of some library.
type joiner func(calls.Table, cu.Context) (calls.Communicator, error)

func join(ctx context.Context, dev *driver.Device, rank, size int, options []JoinOption, begin joiner) (*Comm, error) {
	closeTimeout := defaultCloseTimeout
	if d := funcopt.Apply(options).closeTimeout; d != nil {
		closeTimeout = *d
	}
	if closeTimeout <= 0 {
		return nil, cudaerr.Wrap(joinOp, cudaerr.Invalid("the close timeout %v is not positive", closeTimeout))
	}
	if err := cmp.Or(checkRank(rank, size), core.ContextErr(ctx)); err != nil {
		return nil, cudaerr.Wrap(joinOp, err)
	}
	joined := make(chan error, 1)
	c, err := start(bridge.CoreDevice(dev), rank, size, closeTimeout, begin, joined)
	if err != nil {
		return nil, err
	}
	select {
	case err = <-joined:
	case <-ctx.Done():
		err = fmt.Errorf("rank %d of %d was waiting for the others: %w", rank, size, ctx.Err())
	}
	if err != nil {
		c.abandon(err)
		return nil, c.dev.Wrap(joinOp, err)
	}
	return c, nil
}

// abandon aborts and releases a Comm that the user will never get. It does not wait.
func (c *Comm) abandon(cause error) {
	c.fail(cause)
	_ = c.object.Close() // its Release cannot fail
}

// JoinAll makes a communicator of GPUs in this process. The Comm at each index is the rank of that
// number, on the device at that index. Run can wait for the other ranks, so give each a goroutine.
func JoinAll(ctx context.Context, devs []*driver.Device, options ...JoinOption) ([]*Comm, error) {
	if err := cmp.Or(checkRank(0, len(devs)), core.ContextErr(ctx), checkDistinct(devs)); err != nil {
		return nil, cudaerr.Wrap(joinOp, err)
	}
	id, err := NewID(devs[0])
	if err != nil {
		return nil, cudaerr.Wrap(joinOp, err)
	}
	joining, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		comms = make([]*Comm, len(devs))
		first sync.Once
		wg    sync.WaitGroup
	)
	for rank, dev := range devs {
		wg.Go(func() {
			var failure error
			if comms[rank], failure = Join(joining, dev, id, rank, len(devs), options...); failure != nil {
				first.Do(func() { err = failure })
				cancel()
			}
		})
	}
	if wg.Wait(); err == nil {
		return comms, nil
	}
	for _, c := range comms {
		if c != nil {
			c.abandon(err)
		}
	}
	if ctx.Err() == nil {
		// A GPU's fault makes the other ranks fail too, and one of them may be the first to say so.
		for _, dev := range devs {
			err = cmp.Or(cudaerr.Wrap(joinOp, dev.Health()), err)
		}
	}
	return nil, err
}

// checkDistinct returns an error unless the devices are open, and each is of another GPU.
func checkDistinct(devs []*driver.Device) error {
	ranks := map[*core.Device]int{}
	for rank, public := range devs {
		dev := bridge.CoreDevice(public)
		if err := dev.Check(joinOp); err != nil {
			return err
		}
		if other, taken := ranks[dev.ContextOwner()]; taken {
			return cudaerr.Invalid("ranks %d and %d are both on GPU %d, and each needs one of its own", other, rank, dev.Ordinal())
		}
		ranks[dev.ContextOwner()] = rank
	}
	return nil
}
