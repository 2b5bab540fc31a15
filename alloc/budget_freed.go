package alloc

import (
	"context"
	"slices"
	"sort"

	"github.com/purecuda/purecuda/internal/core"
)

// freedBlocks counts the bytes of freed blocks until the work that uses them has
// finished. Its owner's lock guards it.
type freedBlocks struct {
	bytes   int64
	streams map[*core.Stream]*freedOnStream

	// Finished work is noticed only by asking. So that the lists stay short when
	// nobody else asks, add does whenever their length has doubled.
	count, sweepAt int

	// locked is set while a request is waiting. It runs a function under the owner's
	// lock, and then has the owner act on the bytes that it released.
	locked func(func())
}

// freedOnStream is the blocks that wait for one stream, in the order of its work.
// A block that several streams use is listed under one of them at a time.
type freedOnStream struct {
	blocks  []freedBlock
	watched core.Mark          // what a goroutine is waiting for
	cancel  context.CancelFunc // ends that goroutine; nil if there is none
}

type freedBlock struct {
	size  int64
	mark  core.Mark // the part of fence that is on this stream
	fence core.Fence
}

const minSweepAt = 64

// add counts a block until its fence is done.
func (f *freedBlocks) add(size int64, fence core.Fence) {
	f.insert(size, fence)
	if f.count > max(f.sweepAt, minSweepAt) {
		f.dropFinished()
		f.sweepAt = 2 * f.count
	}
}

// insert lists a block under the first stream that it still waits for, if any.
func (f *freedBlocks) insert(size int64, fence core.Fence) {
	for m := range fence.Marks() {
		if markReached(m) {
			continue
		}
		on := f.streams[m.Stream()]
		if on == nil {
			if f.streams == nil {
				f.streams = map[*core.Stream]*freedOnStream{}
			}
			on = new(freedOnStream)
			f.streams[m.Stream()] = on
		}
		i := sort.Search(len(on.blocks), func(i int) bool { return !on.blocks[i].mark.Before(m) })
		on.blocks = slices.Insert(on.blocks, i, freedBlock{size, m, fence})
		f.bytes += size
		f.count++
		f.watchStream(on)
		return
	}
}

// dropFinished polls the streams, and stops counting the blocks whose work is done.
func (f *freedBlocks) dropFinished() {
	for s, on := range f.streams {
		on.blocks[len(on.blocks)-1].mark.Done() // which also updates all earlier marks
		f.dropReached(s, on)
	}
}

// dropReached removes the blocks that no longer wait for s.
func (f *freedBlocks) dropReached(s *core.Stream, on *freedOnStream) {
	for len(on.blocks) > 0 && markReached(on.blocks[0].mark) {
		b := f.removeFirst(on)
		f.insert(b.size, b.fence)
	}
	if len(on.blocks) == 0 {
		on.stopWatching()
		delete(f.streams, s)
	} else {
		f.watchStream(on)
	}
}

func (f *freedBlocks) removeFirst(on *freedOnStream) freedBlock {
	b := on.blocks[0]
	on.blocks[0], on.blocks = freedBlock{}, on.blocks[1:]
	f.bytes -= b.size
	f.count--
	return b
}

// watch has a goroutine wait for each stream, until stopWatching.
func (f *freedBlocks) watch(locked func(func())) {
	if f.locked != nil {
		return
	}
	f.locked = locked
	for _, on := range f.streams {
		f.watchStream(on)
	}
}

func (f *freedBlocks) stopWatching() {
	if f.locked == nil {
		return
	}
	f.locked = nil
	for _, on := range f.streams {
		on.stopWatching()
	}
}

// watchStream makes sure that a goroutine waits for the stream's first block.
func (f *freedBlocks) watchStream(on *freedOnStream) {
	m := on.blocks[0].mark
	if f.locked == nil || on.cancel != nil && on.watched == m {
		return
	}
	on.stopWatching()
	ctx, cancel := context.WithCancel(context.Background())
	on.watched, on.cancel = m, cancel
	locked := f.locked
	go func() {
		err := waitForMark(ctx, m)
		locked(func() {
			if ctx.Err() != nil {
				return
			}
			on.stopWatching()
			if err != nil {
				f.removeFirst(on) // the driver cannot say when it is done; upstream still guards its reuse
			}
			f.dropReached(m.Stream(), on)
		})
	}()
}

func (on *freedOnStream) stopWatching() {
	if on.cancel != nil {
		on.cancel()
		on.cancel = nil
	}
}
