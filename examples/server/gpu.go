package main

import (
	"context"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
)

// gpu runs the kernel for a bounded number of requests, in bounded memory.
// Its device owns all of it, so there is nothing else to close.
type gpu struct {
	dev     *driver.Device
	streams *async.StreamSet
	memory  *alloc.Budget
}

func newGPU(dev *driver.Device, streams async.StreamConfig, bytes int64) (*gpu, error) {
	if err := loadKernels(dev); err != nil { // now, because loading stalls the GPU
		return nil, err
	}
	set, err := async.NewStreamSet(dev, streams)
	if err != nil {
		return nil, err
	}
	cache, err := alloc.DefaultCache(dev)
	if err != nil {
		return nil, err
	}
	memory, err := alloc.NewBudget(cache, bytes)
	if err != nil {
		return nil, err
	}
	return &gpu{dev, set, memory}, nil
}

// softsign waits its turn for a slot and for memory, and computes in place. When
// ctx ends it returns at once. The slot and the memory stay taken until the work
// that it leaves behind has finished.
func (g *gpu) softsign(ctx context.Context, x []float32) error {
	slot, err := g.streams.Acquire(ctx)
	if err != nil {
		return err
	}
	defer slot.Release()
	s, err := slot.Stream("")
	if err != nil {
		return err
	}

	buf, err := alloc.MakeContext[float32](ctx, s, len(x), alloc.From(g.memory), alloc.Uninitialized())
	if err != nil {
		return err
	}
	defer buf.Close()

	if err := async.Upload(ctx, s, buf, x); err != nil {
		return err
	}
	if err := launchSoftsign(s, threadsFor(x), buf); err != nil {
		return err
	}
	return async.Download(ctx, s, x, buf)
}
