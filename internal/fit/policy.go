package fit

import (
	"math"
	"math/bits"
)

const (
	// Align divides every offset and size.
	Align = 256

	// Small is the largest request that is kept out of large segments.
	Small = 1 << 20

	// Large is the largest request that gets a new segment. Larger ones grow the
	// arena, if there is one.
	Large = 32 << 20

	// Chunk is the most memory that an arena takes or releases in one piece.
	Chunk = 128 << 20

	// MaxSize is the largest request that can be rounded up without overflow.
	MaxSize = math.MaxInt / 4 * 3

	// Granularity is the unit in which the driver maps memory.
	Granularity = 2 << 20

	// maxSegmentRatio is how many times larger than a block its segment may be.
	maxSegmentRatio = 256
)

// Round returns the size of the range that holds size bytes.
func Round(size int) int { return roundUp(size, Align) }

func roundUp(size, unit int) int { return (size + unit - 1) &^ (unit - 1) }

// Request is a search for a range.
type Request struct {
	Size int // a multiple of Align

	// Anywhere lets the block go in a segment that is much larger than itself. That is
	// normally avoided, since one small block keeps a whole segment from being
	// released.
	Anywhere bool
}

// allows reports whether the block may go in memory that is released in units of
// the given size.
func (q Request) allows(releaseUnit int) bool {
	return q.Anywhere || releaseUnit <= Granularity || q.Size > Small && releaseUnit/maxSegmentRatio <= q.Size
}

// SegmentSize returns how much to reserve when no free range can serve a request.
//
// A segment of exactly the size requested could not be reused for a slightly
// larger request. So the size is rounded up toward a power of two, but not beyond
// a quarter of the bytes reserved so far. Pass 0 to round only to [Granularity].
func SegmentSize(request int, reserved int64) int {
	if request > 2*Chunk {
		return roundUp(request, Granularity)
	}
	power := int64(1) << bits.Len(uint(request-1))
	return roundUp(max(request, int(min(power, reserved/4))), Granularity)
}
