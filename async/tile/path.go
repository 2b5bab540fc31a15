package tile

import (
	"fmt"

	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// Path is a way in which a ready operation can move memory. All give the same
// result. The zero Path leaves the choice to the operation.
type Path int

// The paths. What must be aligned is the start and the length of every row.
const (
	// Plain uses loads and stores, and is always possible.
	Plain Path = iota + 1
	// Pipelined uses cp.async. It needs compute capability 8.0, and an alignment
	// of 4 bytes. A transpose needs 16, unless it is large and of elements of 4 or 8 bytes.
	Pipelined
	// Bulk uses bulk tensor copies. It needs compute capability 9.0 and an
	// alignment of 16 bytes.
	Bulk
)

func (p Path) internal() tk.Path { return tk.Path(p - Plain) }

func (p Path) String() string {
	if p < Plain || p > Bulk {
		return fmt.Sprintf("Path(%d)", int(p))
	}
	return p.internal().String()
}

// An Option changes how a ready operation works.
type Option func(*operationOptions)

type operationOptions struct{ prefer Path }

// Prefer has an operation take a path wherever that is possible. It is for tests
// and for tuning: without it, an operation takes the path that is fastest on an H100.
func Prefer(path Path) Option { return func(s *operationOptions) { s.prefer = path } }
