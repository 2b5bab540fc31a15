package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
)

// words is the length of most checks' data. It is not a multiple of any block size.
const words = 70_001

type buffer = alloc.Buffer[uint32]

// random returns data that no earlier check can have left in memory.
func random(n int) []uint32 {
	x := make([]uint32, n)
	for i := range x {
		x[i] = rand.Uint32()
	}
	return x
}

func compare(got, want []uint32) error {
	for i := range want {
		if got[i] != want[i] {
			return fmt.Errorf("word %d of %d is %#x instead of %#x", i, len(want), got[i], want[i])
		}
	}
	return nil
}

// verify waits for the work queued so far, and returns an error unless buf then contains want.
func (r *session) verify(ctx context.Context, buf buffer, want []uint32) error {
	got := make([]uint32, len(want))
	if err := async.Download(ctx, r.s, got, buf); err != nil {
		return err
	}
	return compare(got, want)
}

// upload returns a new buffer with a copy of x. The caller closes it. After an error, closing
// the device frees it.
func (r *session) upload(ctx context.Context, x []uint32) (buffer, error) {
	buf, err := alloc.Make[uint32](r.s, len(x))
	if err != nil {
		return buf, err
	}
	return buf, async.Upload(ctx, r.s, buf, x)
}

func launchAdd(s *driver.Stream, k *driver.Kernel, buf buffer, a uint32) error {
	return s.Launch(k, driver.Cover(buf.Len(), 256), buf, a, uint32(buf.Len()))
}

// runAddKernel runs image's add kernel on buf, verifies the result, and closes buf. Memory that
// the CPU can reach is written and read in place.
func (r *session) runAddKernel(ctx context.Context, image []byte, buf buffer) (err error) {
	defer func() { err = errors.Join(err, buf.Close()) }()
	k, err := r.kernel(image, "add")
	if err != nil {
		return err
	}
	want := random(buf.Len())
	var host []uint32
	if buf.Kind() == alloc.DeviceMemory {
		err = async.Upload(ctx, r.s, buf, want)
	} else {
		host, err = buf.Host()
		copy(host, want)
	}
	if err != nil {
		return err
	}
	if err := launchAdd(r.s, k, buf, 7); err != nil {
		return err
	}
	add(want, 7)
	if host == nil {
		return r.verify(ctx, buf, want)
	}
	if err := r.s.Wait(ctx); err != nil {
		return err
	}
	return compare(host, want)
}

func memoryOf(kind alloc.Kind) func(*session, context.Context) error {
	return func(r *session, ctx context.Context) error {
		buf, err := alloc.New[uint32](r.dev, kind, words)
		if err != nil {
			return err
		}
		return r.runAddKernel(ctx, kernelsPTX, buf)
	}
}

func (r *session) checkCache(ctx context.Context) error {
	for range 2 {
		buf, err := alloc.Make[uint32](r.s, words)
		if err != nil {
			return err
		}
		if err := errors.Join(r.verify(ctx, buf, make([]uint32, words)), async.Upload(ctx, r.s, buf, random(words)), buf.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (r *session) checkRegistered(ctx context.Context) error {
	buf, err := alloc.Register(r.dev, make([]uint32, words))
	if err != nil {
		return err
	}
	return r.runAddKernel(ctx, kernelsPTX, buf)
}

func (r *session) checkPool(ctx context.Context) error {
	pool, err := alloc.NewPool(r.dev, 0)
	if err != nil {
		return err
	}
	defer pool.Close()
	buf, err := alloc.Make[uint32](r.s, words, alloc.From(pool))
	if err != nil {
		return err
	}
	return r.runAddKernel(ctx, kernelsPTX, buf)
}

// roundTrip sends n words up on c, across to a buffer of via's GPU, and down again.
func (r *session) roundTrip(ctx context.Context, c async.Copier, via *driver.Device, n int) error {
	first, err := alloc.New[uint32](r.dev, alloc.DeviceMemory, n)
	if err != nil {
		return err
	}
	defer first.Close()
	second, err := alloc.New[uint32](via, alloc.DeviceMemory, n)
	if err != nil {
		return err
	}
	defer second.Close()

	want, got := random(n), make([]uint32, n)
	err = runSteps(
		func() error { return async.Upload(ctx, c, first, want) },
		func() error { return async.Copy(ctx, c, second, first) },
		func() error { return async.Fill(ctx, c, first, 0) },
		func() error { return async.Copy(ctx, c, first, second) },
		func() error { return async.Download(ctx, c, got, first) },
	)
	if err != nil {
		return err
	}
	done, err := async.Checkpoint(c)
	if err != nil {
		return err
	}
	if err := done.Wait(ctx); err != nil {
		return err
	}
	return compare(got, want)
}

// runSteps runs steps until one fails.
func runSteps(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *session) checkCopies(ctx context.Context) error {
	largest := 8<<20 + 1 // enough for the staging ring to serve several goroutines
	if r.Simulate {
		largest = 1<<20 + 1
	}
	for _, n := range []int{1, words, largest} {
		if err := r.roundTrip(ctx, r.s, r.dev, n); err != nil {
			return err
		}
	}
	return nil
}

func (r *session) checkPipeline(ctx context.Context) error {
	p, err := async.NewPipeline(r.dev)
	if err != nil {
		return err
	}
	defer p.Close()
	return r.roundTrip(ctx, p, r.dev, words)
}

func (r *session) checkPeers(ctx context.Context) error {
	infos, err := r.gpus.list()
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(infos, func(i driver.Info) bool { return i.Ordinal == r.Ordinal })
	if len(others) == 0 {
		return skipped("there is one GPU")
	}
	// One peer is enough: each context costs memory and time, and the check is of this GPU.
	peer, err := r.gpus.open(others[0].Ordinal)
	if err != nil {
		return skipped(fmt.Sprintf("GPU %d does not open: %v", others[0].Ordinal, err))
	}
	defer peer.Close()
	return r.roundTrip(ctx, r.s, peer, words)
}
