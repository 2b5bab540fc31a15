package callsite

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// descend reaches Stack by one of two lines at each level, as the bits of path say.
func descend(path, levels int) uint64 {
	var padding [1 << 10]byte // makes the stack grow, and so move
	switch {
	case levels == 0:
		return Stack() + uint64(padding[path%len(padding)])
	case path&1 == 0:
		return descend(path>>1, levels-1)
	}
	return descend(path>>1, levels-1)
}

func TestEachStackHasItsOwnHash(t *testing.T) {
	const levels = 12
	paths := map[uint64]int{}
	for i := range 2 << levels {
		path := i % (1 << levels)
		hash := descend(path, levels)
		if earlier, seen := paths[hash]; seen {
			assert.Equal(t, earlier, path)
		}
		paths[hash] = path
	}
	assert.Len(t, paths, 1<<levels)
}

func TestGoroutinesDiffer(t *testing.T) {
	other, first := make(chan uint64), Goroutine()
	go func() { other <- Goroutine() }()
	assert.NotEqual(t, first, <-other)
	descend(0, 200)
	assert.Equal(t, first, Goroutine())
}
