package driver

import (
	"fmt"
	"math"

	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Dim is a size in three dimensions. A Y or Z that is left at zero counts as 1.
type Dim struct{ X, Y, Z int }

func (d Dim) String() string { return fmt.Sprintf("%d×%d×%d", d.X, orOne(d.Y), orOne(d.Z)) }

func orOne(n int) int {
	if n == 0 {
		return 1
	}
	return n
}

// LaunchConfig is the shape of a kernel launch.
type LaunchConfig struct {
	Grid  Dim // in blocks; an X of zero launches nothing
	Block Dim // in threads

	// SharedMemory is each block's dynamic shared memory in bytes. It may be as
	// much as the GPU has: Launch opts in to sizes above 48 KiB.
	SharedMemory int

	// Cluster, unless zero, groups blocks so that they can reach each other's
	// shared memory. It must divide Grid, and needs compute capability 9.0.
	Cluster Dim

	// Cooperative runs all blocks at once, so that the grid can synchronise.
	Cooperative bool
}

// Cover returns the smallest one-dimensional launch that has a thread for each
// of n elements, in blocks of the given threads. Launch reports bad numbers.
func Cover(n, threads int) LaunchConfig {
	blocks := n
	if n > 0 && threads > 0 {
		blocks = (n-1)/threads + 1
	}
	return LaunchConfig{Grid: Dim{blocks, 1, 1}, Block: Dim{threads, 1, 1}}
}

// The limits of every GPU that CUDA 12 and 13 support.
var (
	maxGrid  = Dim{math.MaxInt32, 65535, 65535}
	maxBlock = Dim{1024, 1024, 64}
)

// shape checks the configuration's dimensions and writes them to l.
func (c *LaunchConfig) shape(l *calls.Launch, maxThreads int) error {
	if !c.Block.within(1, &maxBlock) {
		return c.Block.rangeError("block", 1, &maxBlock)
	}
	c.Block.store(&l.Block)
	if n := int(l.Block[0] * l.Block[1] * l.Block[2]); n > maxThreads {
		return cudaerr.Invalid("the block %v has %d threads, and this kernel allows %d", c.Block, n, maxThreads)
	}
	if !c.Grid.within(0, &maxGrid) {
		return c.Grid.rangeError("grid", 0, &maxGrid)
	}
	c.Grid.store(&l.Grid)
	l.Cluster, l.Cooperative = [3]uint32{}, c.Cooperative
	if c.Cluster == (Dim{}) {
		return nil
	}
	if !c.Cluster.within(1, &maxGrid) {
		return c.Cluster.rangeError("cluster", 1, &maxGrid)
	}
	c.Cluster.store(&l.Cluster)
	for i, n := range l.Cluster {
		if l.Grid[i]%n != 0 {
			return cudaerr.Invalid("the cluster %v does not divide the grid %v", c.Cluster, c.Grid)
		}
	}
	return nil
}

// within reports whether d is in range. As unsigned numbers, negative sizes are too large.
func (d *Dim) within(minX int, limit *Dim) bool {
	return d.X >= minX && d.X <= limit.X && uint(d.Y) <= uint(limit.Y) && uint(d.Z) <= uint(limit.Z)
}

func (d *Dim) rangeError(what string, minX int, limit *Dim) error {
	return cudaerr.Invalid("the %s %v is not between %v and %v", what, *d, Dim{X: minX}, *limit)
}

func (d *Dim) store(dst *[3]uint32) {
	dst[0], dst[1], dst[2] = uint32(d.X), uint32(orOne(d.Y)), uint32(orOne(d.Z))
}
