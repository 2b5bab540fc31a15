package async

import (
	"math/bits"
	"sort"
	"unsafe"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// interval is the addresses from start up to end.
type interval struct{ start, end uint64 }

func intervalOf(s core.Span) interval {
	return interval{uint64(s.Addr()), uint64(s.Addr()) + uint64(s.Size())}
}

// hostInterval returns where b is. The address is only compared, never used.
func hostInterval(b []byte) interval {
	start := uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b))))
	return interval{start, start + uint64(len(b))}
}

func (a interval) overlaps(b interval) bool { return max(a.start, b.start) < min(a.end, b.end) }

// checkDisjoint sorts targets, none of which is empty, and fails if two overlap.
func checkDisjoint(targets []interval) error {
	if ascending(targets) {
		return nil
	}
	if sortIntervals(targets); ascending(targets) {
		return nil
	}
	return cudaerr.Invalid("two targets overlap")
}

func ascending(list []interval) bool {
	for i := 1; i < len(list); i++ {
		if list[i].start < list[i-1].end {
			return false
		}
	}
	return true
}

// sortIntervals is a radix sort by start. A comparison sort would take as long as
// copying a batch of small rows.
func sortIntervals(list []interval) {
	var varying uint64
	for _, v := range list {
		varying |= v.start ^ list[0].start
	}
	from, to := list, make([]interval, len(list))
	for varying != 0 {
		shift := bits.TrailingZeros64(varying)
		varying &^= 0xff << shift
		var place [256]int
		for _, v := range from {
			place[byte(v.start>>shift)]++
		}
		sum := 0
		for digit, count := range place {
			place[digit], sum = sum, sum+count
		}
		for _, v := range from {
			digit := byte(v.start >> shift)
			to[place[digit]] = v
			place[digit]++
		}
		from, to = to, from
	}
	copy(list, from)
}

// overlapsAny reports whether v overlaps one of a list that is ascending.
func overlapsAny(list []interval, v interval) bool {
	i := sort.Search(len(list), func(i int) bool { return list[i].end > v.start })
	return i < len(list) && list[i].overlaps(v)
}
