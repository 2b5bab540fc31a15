package sim

import (
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/purecuda/purecuda/driver/cu"
)

// canShare says that this system has IPC handles and virtual memory management.
const canShare = true

func systemError(what string, err error) error {
	return explain(cu.ErrorOutOfMemory, "%s: %v", what, err)
}

// largeStorage maps one poisoned file many times, copy-on-write, so that only
// the pages that are written cost anything.
func largeStorage(size int) (data []byte, release func(), err error) {
	tile := roundUp(max(size/2048, min(size/32, granularity))+1, 64<<10)
	f, err := newMemFile("poison", tile)
	if err != nil {
		return nil, nil, err
	}
	defer f.close()
	content := make([]byte, tile)
	poison(content)
	if err := f.write(content); err != nil {
		return nil, nil, err
	}
	all, err := reserve(roundUp(size, tile))
	if err != nil {
		return nil, nil, err
	}
	for at := 0; at < size; at += tile {
		if err := remap(all[at:at+tile], f.fd, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE); err != nil {
			unmap(all)
			return nil, nil, err
		}
	}
	return all[:size:size], func() { unmap(all) }, nil
}

// reserve takes addresses with no memory behind them.
func reserve(size int) ([]byte, error) {
	b, err := unix.Mmap(-1, 0, size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, systemError("mmap", err)
	}
	return b, nil
}

// remap replaces the pages of b, which lie in a reserved range.
func remap(b []byte, fd, prot, flags int) error {
	_, err := unix.MmapPtr(fd, 0, unsafe.Pointer(&b[0]), uintptr(len(b)), prot, flags|unix.MAP_FIXED|unix.MAP_NORESERVE)
	if err != nil {
		return systemError("mmap", err)
	}
	return nil
}

// unmapKeepingReserved leaves b reserved and unreachable again.
func unmapKeepingReserved(b []byte) {
	_ = remap(b, -1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS) // on failure it stays reachable
}

// replaceWithZeroPages leaves fresh pages in b, so that work which should have ended harms nothing.
func replaceWithZeroPages(b []byte) {
	_ = remap(b, -1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS) // on failure the old ones stay
}

// unmap releases the whole of what reserve or view returned, which cannot fail.
func unmap(b []byte) { _ = unix.Munmap(b) }

// memFile is memory that other processes can map. Its label, which they can read
// too, says what it stands for.
type memFile struct {
	fd    int
	size  int
	inode uint64
	label string
}

const labelPrefix = "purecuda-sim "

func newMemFile(label string, size int) (*memFile, error) {
	fd, err := unix.MemfdCreate(labelPrefix+label, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, systemError("memfd_create", err)
	}
	if err := unix.Ftruncate(fd, int64(size)); err != nil {
		_ = unix.Close(fd)
		return nil, systemError("ftruncate", err)
	}
	return adopt(fd)
}

func labelOf(path string) (string, error) {
	target, err := os.Readlink(path)
	if err != nil {
		return "", err
	}
	label, ok := strings.CutPrefix(target, "/memfd:"+labelPrefix)
	if !ok {
		return "", fmt.Errorf("%s is not simulated memory", path)
	}
	return strings.TrimSuffix(label, " (deleted)"), nil
}

// adopt takes over fd, and closes it on failure.
func adopt(fd int) (*memFile, error) {
	var stat unix.Stat_t
	label, err := labelOf(fmt.Sprintf("/proc/self/fd/%d", fd))
	if err == nil {
		err = unix.Fstat(fd, &stat)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, explain(cu.ErrorOperatingSystem, "%v", err)
	}
	return &memFile{fd: fd, size: int(stat.Size), inode: stat.Ino, label: label}, nil
}

// openMemFile opens what a process holds as fd, if a simulator made it.
func openMemFile(pid, fd int) (*memFile, error) {
	path := fmt.Sprintf("/proc/%d/fd/%d", pid, fd)
	if _, err := labelOf(path); err != nil {
		return nil, err
	}
	own, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return adopt(own)
}

// dup returns a new descriptor, which the caller closes.
func (f *memFile) dup() (uintptr, error) {
	fd, err := unix.FcntlInt(uintptr(f.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return 0, explain(cu.ErrorOperatingSystem, "dup: %v", err)
	}
	return uintptr(fd), nil
}

// write fills a new file from its start. The system call is a raw one because the
// race detector must not count it as a read of the device's memory by the host.
func (f *memFile) write(b []byte) error {
	for len(b) > 0 {
		n, _, errno := unix.Syscall(unix.SYS_WRITE, uintptr(f.fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
		switch errno {
		case 0:
			b = b[n:]
		case unix.EINTR:
		default:
			return systemError("write", errno)
		}
	}
	return nil
}

// view maps the file until unmap is called.
func (f *memFile) view() ([]byte, error) {
	b, err := unix.Mmap(f.fd, 0, f.size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, systemError("mmap", err)
	}
	return b, nil
}

// viewAt maps the file over reserved addresses until unmapKeepingReserved is called.
func (f *memFile) viewAt(b []byte) error {
	return remap(b, f.fd, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

func (f *memFile) close() { _ = unix.Close(f.fd) }
