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

	// Large is the largest request that gets a segment where an arena could grow.
	Large = 32 << 20

	// Chunk is the most memory that an arena takes or releases in one piece.
	Chunk = 128 << 20

	// MaxSize is the largest request that can be rounded up without overflow.
	MaxSize = math.MaxInt / 4 * 3

	// Grain is the unit in which the driver maps memory.
	Grain = 2 << 20

	// spread is how many times larger than a block its segment may be.
	spread = 256
)

// Round returns the size of the range that holds size bytes.
func Round(size int) int { return roundUp(size, Align) }

func roundUp(size, unit int) int { return (size + unit - 1) &^ (unit - 1) }

// Request is a search for a range.
type Request struct {
	Size int // a multiple of Align

	// Anywhere lets a block into a segment so much larger than itself that it
	// would otherwise be kept out, lest it stop the segment from being released.
	Anywhere bool
}

func (q Request) suits(unit int) bool {
	return q.Anywhere || unit <= Grain || q.Size > Small && unit/spread <= q.Size
}

// SegmentSize returns how much to reserve when no free range can serve a request.
//
// A segment cut to measure is too small for the next request that is a little
// larger, so it is rounded toward a power of two, but only as far as is little
// beside what has been reserved already. Pass 0 for no such rounding.
func SegmentSize(request int, reserved int64) int {
	if request > 2*Chunk {
		return roundUp(request, Grain)
	}
	power := int64(1) << bits.Len(uint(request-1))
	return roundUp(max(request, int(min(power, reserved/4))), Grain)
}
