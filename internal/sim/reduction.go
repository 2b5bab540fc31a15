package sim

import (
	"encoding/binary"

	"github.com/purecuda/purecuda/internal/calls"
)

// reduceParts combines arrays of one length, element by element. Integers wrap. Floats are
// combined in float64, and rounded once.
func reduceParts(n calls.Number, r calls.Reduction, parts [][]byte) []byte {
	size := n.Size()
	result := make([]byte, len(parts[0]))
	unused := 64 - 8*size // the bits that an integer lacks
	loadBits := func(from []byte) uint64 {
		var word [8]byte
		copy(word[:], from[:size])
		return binary.LittleEndian.Uint64(word[:])
	}
	for at := 0; at < len(result); at += size {
		var bits uint64
		switch n {
		case calls.Int8, calls.Int32, calls.Int64:
			bits = uint64(fold(r, parts, func(p []byte) int64 { return int64(loadBits(p[at:])) << unused >> unused }))
		case calls.Uint8, calls.Uint32, calls.Uint64:
			bits = fold(r, parts, func(p []byte) uint64 { return loadBits(p[at:]) })
		default:
			storeNumber(n, result[at:], fold(r, parts, func(p []byte) float64 { return loadNumber(n, p[at:]) }))
			continue
		}
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], bits)
		copy(result[at:at+size], word[:])
	}
	return result
}

func fold[T int64 | uint64 | float64](r calls.Reduction, parts [][]byte, load func([]byte) T) T {
	x := load(parts[0])
	for _, part := range parts[1:] {
		switch y := load(part); r {
		case calls.ReduceSum, calls.ReduceAverage:
			x += y
		case calls.ReduceProduct:
			x *= y
		case calls.ReduceMax:
			x = max(x, y)
		case calls.ReduceMin:
			x = min(x, y)
		}
	}
	if r == calls.ReduceAverage {
		x /= T(len(parts))
	}
	return x
}
