package core

import "github.com/purecuda/purecuda/driver/cu"

// MemoryKind is where memory lives.
type MemoryKind uint8

// The kinds of memory.
const (
	DeviceMemory MemoryKind = iota
	PinnedMemory
	ManagedMemory
	MemoryKinds // how many there are
)

// MemoryUsage is an amount of memory, for a profile.
type MemoryUsage struct {
	Kind MemoryKind
	Addr cu.DevicePtr // 0 unless it is one range
	Size int64
}

// MemoryUser says how much memory it holds. The Owner of every buffer is one, until
// it is released, and so is every [MemoryCache], for the memory that is idle in it.
type MemoryUser interface{ Usage() MemoryUsage }
