//go:build !linux

package sim

import "github.com/purecuda/purecuda/driver/cu"

// canShare says that this system has IPC handles and virtual memory management.
const canShare = false

var errNoSharing = explain(cu.ErrorNotSupported, "sharing and virtual memory management are simulated on Linux only")

// largeStorage poisons only the two ends, so that the rest costs nothing until it is used.
func largeStorage(size int) (data []byte, release func(), err error) {
	data = heapStorage(size)
	end := min(size, heapLimit) / 2
	poison(data[:end])
	poison(data[size-end:])
	return data, nil, nil
}

type memFile struct {
	fd    int
	size  int
	inode uint64
	label string
}

func reserve(int) ([]byte, error)              { return nil, errNoSharing }
func unmapKeepingReserved([]byte)              {}
func replaceWithZeroPages([]byte)              {}
func unmap([]byte)                             {}
func newMemFile(string, int) (*memFile, error) { return nil, errNoSharing }
func openMemFile(int, int) (*memFile, error)   { return nil, errNoSharing }
func (*memFile) dup() (uintptr, error)         { return 0, errNoSharing }
func (*memFile) write([]byte) error            { return errNoSharing }
func (*memFile) view() ([]byte, error)         { return nil, errNoSharing }
func (*memFile) viewAt([]byte) error           { return errNoSharing }
func (*memFile) close()                        {}
