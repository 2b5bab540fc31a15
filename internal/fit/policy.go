package fit

import "math"

const (
	// Align divides every offset and size.
	Align = 256

	// Small is the largest request that is kept out of large segments.
	Small = 1 << 20

	// MaxSize is the largest request that can be rounded up without overflow.
	MaxSize = math.MaxInt - grain

	// grain is the unit in which the driver maps memory.
	grain = 2 << 20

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

func (q Request) suits(segment int) bool {
	return q.Anywhere || segment <= grain || q.Size > Small && segment/spread <= q.Size
}

// SegmentSize returns how much to reserve when no free range can serve a request.
func SegmentSize(request int) int { return roundUp(request, grain) }
