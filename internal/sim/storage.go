package sim

// Poison fills fresh memory. Repeated, it is a NaN in every floating-point format,
// so a result that depends on it stands out.
const Poison = 0xFF

// heapLimit is the largest allocation that always comes from Go's heap, where the
// race detector can watch it.
const heapLimit = 32 << 20

// newStorage returns poisoned memory that starts on a page. If release is not
// nil, it frees the memory.
func (s *Sim) newStorage(size int) (data []byte, release func(), err error) {
	if size > heapLimit || s.cfg.Sparse && size >= granularity {
		return largeStorage(size)
	}
	data = heapStorage(size)
	poison(data)
	return data, nil, nil
}

// poison fills new memory. Nothing else can reach it yet, so the race detector,
// which would make this ten times slower, is turned off.
//
//go:norace
func poison(b []byte) {
	for n := copy(b, []byte{Poison}); n < len(b); {
		n += copy(b[n:], b[:n])
	}
}

func heapStorage(size int) []byte {
	b := make([]byte, size+pageSize)
	addr := addressOf(b)
	skip := int(roundUp(addr, pageSize) - addr)
	return b[skip : skip+size : skip+size]
}

// fill repeats pattern over b.
func fill(b, pattern []byte) {
	for n := copy(b, pattern); n < len(b); {
		n += copy(b[n:], b[:n])
	}
}
