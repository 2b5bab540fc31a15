package alloc

import "strconv"

// Kind is where memory lives.
type Kind uint8

// The kinds of memory.
const (
	DeviceMemory  Kind = iota // on the GPU, out of the CPU's reach
	PinnedMemory              // on the host, where the GPU reaches it over the bus
	ManagedMemory             // moved to whichever side touches it
)

func (k Kind) String() string {
	if names := [...]string{"device", "pinned", "managed"}; int(k) < len(names) {
		return names[k]
	}
	return "Kind(" + strconv.Itoa(int(k)) + ")"
}
