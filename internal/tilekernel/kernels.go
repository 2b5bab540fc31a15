// Package tilekernel holds the kernels behind package tile: their list, their
// parameters and their PTX.
//
// The kernels are templates in the cuda folder. scripts/generate-ptx makes an
// entry point for each of [All], so the shapes here are the only copy.
package tilekernel

import (
	_ "embed"
	"fmt"
	"strings"
)

// Path is a way of moving memory. Each has a module of its own.
type Path int

// The paths, from the one that always works to the one that needs most.
const (
	Plain     Path = iota // loads and stores
	Pipelined             // cp.async
	Bulk                  // bulk tensor copies
	Paths                 // how many there are
)

func (p Path) String() string { return [Paths]string{"plain", "pipelined", "bulk"}[p] }

// Arch is the oldest architecture that has the path, as 10*major + minor.
func (p Path) Arch() int { return [Paths]int{50, 80, 90}[p] }

// PTX returns the path's module for a GPU, which is given as 90 for sm_90.
func (p Path) PTX(arch int) string {
	if p == Bulk && arch >= 120 {
		return blockLocalLoads.Replace(bulkPTX)
	}
	return [Paths]string{plainPTX, pipelinedPTX, bulkPTX}[p]
}

// The embedded PTX is version 8.0, so that every CUDA 12 driver loads it, and there a
// bulk load can name only the cluster's shared memory. On sm_120 and sm_121 that
// compiles to a call into the driver, which reserves gigabytes of stack for as long
// as the context lives. Version 8.6, which every driver for those GPUs has, can name
// the block's own shared memory, and that is all that these kernels load into.
var blockLocalLoads = strings.NewReplacer("\n.version 8.0\n", "\n.version 8.6\n", ".shared::cluster.global.", ".shared::cta.global.")

var (
	//go:embed ptx/plain.ptx
	plainPTX string
	//go:embed ptx/pipelined.ptx
	pipelinedPTX string
	//go:embed ptx/bulk.ptx
	bulkPTX string
)

// Task is what a kernel does.
type Task int

// The tasks.
const (
	Copy Task = iota
	Reduce
	Transpose
	TransposeUnaligned // into rows that do not start on a [Sector]
	TransposeNarrow    // of a source with few columns
)

func (t Task) String() string {
	return [...]string{"copy", "reduce", "transpose", "transpose_unaligned", "transpose_narrow"}[t]
}

// Kernel is one entry point. Those of the bulk path take two tensor maps and
// [Tiles]. The others take two pointers and a [Box] or, to transpose, [Matrices].
// The destination comes first.
type Kernel struct {
	Task  Task
	Path  Path
	Width int // in bytes: of a thread's access, or of the element to transpose

	Threads int
	Steps   int // units for each thread to copy or reduce, or narrow rows to transpose
	Stages  int // how many of the steps are in flight, if pipelined
	Side    int // of a tile to transpose, in elements
	Rows    int // of the source in such a tile, if it is not square
}

// Name returns the kernel's symbol.
func (k *Kernel) Name() string { return fmt.Sprintf("purecuda_tile_%v_%v_%d", k.Task, k.Path, k.Width) }

// Vector is the widest access, and the alignment that bulk copies need.
const Vector = 16

// Sector is the bytes in which a GPU writes its memory.
const Sector = 32

// All lists the kernels.
var All = [...]Kernel{
	{Task: Copy, Path: Plain, Width: 1, Threads: 256, Steps: 8},
	{Task: Copy, Path: Plain, Width: 2, Threads: 256, Steps: 8},
	{Task: Copy, Path: Plain, Width: 4, Threads: 256, Steps: 4},
	{Task: Copy, Path: Plain, Width: 8, Threads: 256, Steps: 2},
	{Task: Copy, Path: Plain, Width: 16, Threads: 256, Steps: 1},
	{Task: Copy, Path: Pipelined, Width: 4, Threads: 256, Steps: 8, Stages: 4},
	{Task: Copy, Path: Pipelined, Width: 8, Threads: 256, Steps: 8, Stages: 4},
	{Task: Copy, Path: Pipelined, Width: 16, Threads: 128, Steps: 2, Stages: 2},
	{Task: Copy, Path: Bulk, Width: 16, Threads: 1},

	{Task: Reduce, Path: Plain, Width: 1, Threads: 256, Steps: 4},
	{Task: Reduce, Path: Plain, Width: 2, Threads: 256, Steps: 4},
	{Task: Reduce, Path: Plain, Width: 4, Threads: 256, Steps: 4},
	{Task: Reduce, Path: Plain, Width: 8, Threads: 256, Steps: 2},
	{Task: Reduce, Path: Plain, Width: 16, Threads: 1024, Steps: 1},
	{Task: Reduce, Path: Pipelined, Width: 4, Threads: 256, Steps: 8, Stages: 4},
	{Task: Reduce, Path: Pipelined, Width: 8, Threads: 256, Steps: 4, Stages: 2},
	{Task: Reduce, Path: Pipelined, Width: 16, Threads: 128, Steps: 2, Stages: 2},
	{Task: Reduce, Path: Bulk, Width: 16, Threads: 128},

	{Task: Transpose, Path: Plain, Width: 1, Threads: 128, Side: 64},
	{Task: Transpose, Path: Plain, Width: 2, Threads: 256, Side: 64},
	{Task: Transpose, Path: Plain, Width: 4, Threads: 512, Side: 64},
	{Task: Transpose, Path: Plain, Width: 8, Threads: 256, Side: 32},
	{Task: Transpose, Path: Plain, Width: 16, Threads: 256, Side: 32},
	{Task: Transpose, Path: Pipelined, Width: 1, Threads: 64, Side: 128},
	{Task: Transpose, Path: Pipelined, Width: 2, Threads: 256, Side: 128},
	{Task: Transpose, Path: Pipelined, Width: 4, Threads: 256, Side: 64},
	{Task: Transpose, Path: Pipelined, Width: 8, Threads: 256, Side: 32},
	{Task: Transpose, Path: Bulk, Width: 1, Threads: 64, Side: 128},
	{Task: Transpose, Path: Bulk, Width: 2, Threads: 256, Side: 128},
	{Task: Transpose, Path: Bulk, Width: 4, Threads: 256, Side: 64},
	{Task: Transpose, Path: Bulk, Width: 8, Threads: 256, Side: 32},

	{Task: TransposeUnaligned, Path: Pipelined, Width: 4, Threads: 512, Side: 64, Rows: 128},
	{Task: TransposeUnaligned, Path: Pipelined, Width: 8, Threads: 256, Side: 32, Rows: 64},

	{Task: TransposeNarrow, Path: Plain, Width: 1, Threads: 128, Steps: 8},
	{Task: TransposeNarrow, Path: Plain, Width: 2, Threads: 128, Steps: 8},
	{Task: TransposeNarrow, Path: Plain, Width: 4, Threads: 128, Steps: 2},
	{Task: TransposeNarrow, Path: Plain, Width: 8, Threads: 128, Steps: 1},
}

// Find returns a kernel's index in All, or -1 if there is none.
func Find(task Task, path Path, width int) int {
	for i := range All {
		if k := &All[i]; k.Task == task && k.Path == path && k.Width == width {
			return i
		}
	}
	return -1
}
