package staging

import (
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/internal/core"
)

// This file decides how a transfer is cut up, and how many cores copy it. The
// numbers come from sweeps on hosts with PCIe 5.

const (
	// A smaller transfer never gets workers: one core has copied it before others could
	// help. For an upload of up to maxLoneSize that is also so if they must first be woken.
	// In a download they wake while the GPU copies the first chunk.
	minParallelSize = 512 << 10
	maxLoneSize     = 1 << 20

	// Up to fewWorkersSize, more than fewWorkers gain little for the cores that they take.
	fewWorkersSize = 4 << 20
	fewWorkers     = 3

	// Ten workers fill a PCIe 5 link, and more only slow it down. A long upload may use
	// more, because it uses ordinary stores, with which a core of a busy host copies only
	// 3 GB/s. So may a transfer that demotes.
	defaultWorkers = 10
	maxWorkers     = 15

	minCoresToDemote = 13

	// endChunk is the size of a parallel transfer's first and last chunks. Those have
	// nothing to overlap with, so they are small, and sizes double towards the middle.
	endChunk = 512 << 10

	// ownPieceSize is how much the calling goroutine copies at a time beside workers. It is
	// small because no chunk moves on to its next stage meanwhile.
	ownPieceSize = 16 << 10
)

// plan is how one transfer is done.
type plan struct {
	workers   int // besides the calling goroutine
	chunkSize int // the largest
	pieceSize int // the most that one goroutine copies at a time
	depth     int // the most slots that it holds
	stores    Stores
}

// planTransfer returns the plan for size bytes. mode is zero unless the host side is
// a reader or writer, and rows is [Transfer.Rows].
func planTransfer(size int, up bool, mode Mode, rows bool) plan {
	p := plan{chunkSize: serialChunkSize(size), pieceSize: 256 << 10, depth: maxDepth}
	if mode != 0 {
		if mode == Serial {
			p.depth = serialDepth
		}
		return p
	}
	demote := !rows && shouldDemote(size, up)
	switch {
	case demote:
		// A slot is fit for the GPU as soon as it has been copied, so chunks can be smaller.
		p.workers = min(maxWorkers, core.Cores()-1)
		p.chunkSize, p.pieceSize = min(max(size/8, 1<<20)&^(pageSize-1), SlotSize), 32<<10
		if up {
			p.depth = maxDepth / 2
		}
	case hasWorkers(size, up):
		p.workers = workersFor(size, up)
		p.chunkSize = min(max(size/4, min(endChunk, size/2))&^(pageSize-1), SlotSize)
		p.pieceSize = parallelPieceSize(size, up)
	case !up && size > privateCacheSize:
		// One core reads fastest what the GPU has only just written, which is still in
		// the shared cache. With smaller chunks, it spends too long calling the driver.
		p.chunkSize, p.pieceSize, p.depth = 2<<20, 2<<20, serialDepth
	}
	if up {
		p.stores = uploadStores(size, p.workers, demote)
	} else {
		p.stores = downloadStores(size, p.workers, demote)
	}
	return p
}

// shouldDemote reports whether a transfer that began now would have cores enough to keep
// up with the bus while it demotes. A long download gains nothing, because later chunks
// evict each earlier one.
func shouldDemote(size int, up bool) bool {
	return canDemote && size > fewWorkersSize && (up || size <= longTransfer) &&
		core.Cores() >= minCoresToDemote && sharedWorkers.uncontended()
}

// serialChunkSize cuts a transfer into at least four chunks, so that the stages
// overlap. A small transfer stays whole, because the extra driver calls would cost more
// than the overlap gains.
func serialChunkSize(size int) int {
	const unsplitLimit = 256 << 10
	if size <= unsplitLimit {
		return unsplitLimit
	}
	return min((size/4+pageSize)&^(pageSize-1), SlotSize)
}

// parallelPieceSize is small, so that all workers finish a chunk together, unless the
// transfer is so long that the cost of claiming pieces matters more.
func parallelPieceSize(size int, up bool) int {
	switch {
	case size > 4*privateCacheSize:
		return 256 << 10
	case up:
		return 64 << 10
	}
	return 32 << 10
}

// nextChunk returns the size of the chunk at an offset of a transfer.
func (p plan) nextChunk(offset, size int) int {
	left := size - offset
	if p.workers == 0 {
		return min(left, p.chunkSize)
	}
	return min(left, p.chunkSize, max(endChunk, offset), max(endChunk, (left/2+pageSize-1)&^(pageSize-1)))
}

// hasWorkers reports whether a transfer of size bytes that began now would get workers.
func hasWorkers(size int, up bool) bool {
	return size >= minParallelSize && (!up || size > maxLoneSize || followsAnother()) && core.Cores() > 1
}

// workersFor returns how many workers a transfer of size bytes can use.
func workersFor(size int, up bool) int {
	limit := defaultWorkers
	switch {
	case size < minParallelSize:
		return 0
	case size <= fewWorkersSize:
		limit = fewWorkers
	case up && size > longTransfer:
		limit = maxWorkers
	}
	return min(limit, core.Cores()-1)
}

var (
	epoch        = time.Now()
	lastTransfer atomic.Int64 // when one that could use workers last ended, since epoch
)

// NoteTransfer notes that a transfer of size bytes has just ended. Those that this
// package makes are noted already.
func NoteTransfer(size int) {
	if size >= minParallelSize {
		lastTransfer.Store(int64(time.Since(epoch)))
	}
}

// followsAnother reports whether a transfer that could use workers has only just
// ended. They are then still awake, or worth waking for the transfers to come.
func followsAnother() bool {
	last := time.Duration(lastTransfer.Load())
	return last != 0 && time.Since(epoch)-last < spinTime
}

// BeatsDriver reports whether staging an upload of a few MiB or less would now be
// faster than the driver's own copy, which needs no other cores.
func BeatsDriver(size int) bool {
	return size >= minParallelSize && followsAnother() && workersFor(size, true) > 0
}
