//go:build !cgo && !nocuda && !go1.27 && linux && !android && (amd64 || arm64)

package startup

import (
	"runtime"
	"syscall"
	"unsafe"

	"github.com/purecuda/purecuda/internal/startup/record"
)

// From elf(5).
const (
	elfMagic64LittleEndian = "\x7fELF\x02\x01"

	etDyn = 3

	emX8664   = 62
	emAArch64 = 183

	ptLoad    = 1
	ptDynamic = 2

	pfExecute = 1
	pfWrite   = 2
	pfRead    = 4

	dtNull             = 0
	dtStrTab           = 5
	dtStrSize          = 10
	dtBindNow          = 24
	dtPreinitArray     = 32
	dtPreinitArraySize = 33
)

// elfHeader is Elf64_Ehdr.
type elfHeader struct {
	ident      [16]byte
	fileType   uint16
	machine    uint16
	_          uint32
	entry      uint64
	headersOff uint64
	_          [14]byte
	headerSize uint16
	numHeaders uint16
	_          [6]byte
}

// dynamicEntry is Elf64_Dyn.
type dynamicEntry struct{ tag, value uint64 }

// The reasons for refusing the file at the loader's path.
const (
	notOpened  = "cannot be opened"
	notGlibc   = "is not glibc's loader"
	wrongCPU   = "is for another kind of processor"
	damaged    = "is damaged"
	notMapped  = "cannot be mapped"
	trialFails = "cannot start the program"
)

// maxLoaderSize bounds the loader's addresses, so that no sum of them overflows. glibc's loader takes
// about 200 KiB.
const maxLoaderSize = 1 << 28

// A loader is the file at the path of glibc's loader. Until it has been checked it can be anything.
type loader struct {
	fd       uintptr
	stat     syscall.Stat_t
	pageSize uint64
	header   elfHeader
	headers  [32]record.ProgramHeader // those past the file's own are zero

	base uintptr // where it is mapped
	size uint64  // of the mapping
}

// load checks the loader and maps it. If it returns false, nothing is left open or mapped.
func (l *loader) load(pageSize uint64) bool {
	fd, errno := open(&program.Loader[0], &l.stat)
	if errno != 0 {
		return fail(notOpened, errno)
	}
	l.fd, l.pageSize = fd, pageSize
	ok := l.readHeaders() && l.checkSegments() && l.checkGlibc() && l.mapSegments()
	closeFile(fd)
	return ok
}

// read fills the size bytes at p from the file.
func (l *loader) read(p unsafe.Pointer, size, offset uint64) bool {
	n, errno := sys(syscall.SYS_PREAD64, l.fd, uintptr(p), uintptr(size), uintptr(offset))
	return errno == 0 && uint64(n) == size
}

func (l *loader) readHeaders() bool {
	h := &l.header
	if l.stat.Mode&syscall.S_IFMT != syscall.S_IFREG || !l.read(unsafe.Pointer(h), uint64(unsafe.Sizeof(*h)), 0) ||
		!hasPrefix(h.ident[:], elfMagic64LittleEndian) || h.fileType != etDyn {
		return fail(notGlibc, 0)
	}
	if runtime.GOARCH == "amd64" && h.machine != emX8664 || runtime.GOARCH == "arm64" && h.machine != emAArch64 {
		return fail(wrongCPU, 0)
	}
	const headerSize = uint64(unsafe.Sizeof(l.headers[0]))
	if uint64(h.headerSize) != headerSize || int(h.numHeaders) > len(l.headers) ||
		!l.read(unsafe.Pointer(&l.headers), uint64(h.numHeaders)*headerSize, h.headersOff) {
		return fail(damaged, 0)
	}
	return true
}

// checkSegments makes sure that the segments lie inside the file, in ascending order, and can be
// mapped. It sets l.size.
func (l *loader) checkSegments() bool {
	fileSize := uint64(l.stat.Size)
	var end uint64
	for i := range l.headers {
		p := &l.headers[i]
		if p.Type != ptLoad {
			continue
		}
		inFile := p.Off <= fileSize && p.Filesz <= fileSize-p.Off
		inMemory := p.Vaddr >= end && p.Vaddr < maxLoaderSize && p.Filesz <= p.Memsz && p.Memsz < maxLoaderSize
		aligned := l.pageStart(p.Vaddr-p.Off) == p.Vaddr-p.Off
		canZeroFill := p.Filesz == p.Memsz || p.Flags&pfWrite != 0
		if !inFile || !inMemory || !aligned || !canZeroFill {
			return fail(damaged, 0)
		}
		end = p.Vaddr + p.Memsz
	}
	l.size = l.pageEnd(end)
	return true
}

// checkGlibc looks among the loader's dynamic symbols for one that only glibc's loader has. Other
// programs are put at its path, such as Alpine's gcompat and NixOS's nix-ld and stub-ld. They must not
// get even a trial, because some would execute this program again.
func (l *loader) checkGlibc() bool {
	const symbol = "\x00_rtld_global_ro\x00"

	var dynamic [64]dynamicEntry
	var addr, size uint64
	for i := range l.headers {
		if p := &l.headers[i]; p.Type == ptDynamic && !l.read(unsafe.Pointer(&dynamic), min(p.Filesz, uint64(unsafe.Sizeof(dynamic))), p.Off) {
			return fail(damaged, 0)
		}
	}
	for i := 0; i < len(dynamic) && dynamic[i].tag != dtNull; i++ {
		switch dynamic[i].tag {
		case dtStrTab:
			addr = dynamic[i].value
		case dtStrSize:
			size = dynamic[i].value
		}
	}

	var names [4096]byte // glibc's take less than 1 KiB
	size = min(size, uint64(len(names)))
	for i := range l.headers {
		p := &l.headers[i]
		if p.Type != ptLoad || addr-p.Vaddr >= p.Filesz || !l.read(unsafe.Pointer(&names), size, addr-p.Vaddr+p.Off) {
			continue
		}
		for at := range size {
			if hasPrefix(names[at:size], symbol) {
				return true
			}
		}
	}
	return fail(notGlibc, 0)
}

// mapSegments reserves the loader's whole range of addresses, and then maps each segment over its part.
func (l *loader) mapSegments() bool {
	base, errno := mmap(0, l.size, syscall.PROT_NONE, syscall.MAP_ANONYMOUS, ^uintptr(0), 0)
	if errno != 0 {
		return fail(notMapped, errno)
	}
	l.base = base
	for i := range l.headers {
		if p := &l.headers[i]; p.Type == ptLoad {
			if errno := l.mapSegment(p); errno != 0 {
				l.unmap()
				return fail(notMapped, errno)
			}
		}
	}
	return true
}

func (l *loader) mapSegment(p *record.ProgramHeader) syscall.Errno {
	var prot uintptr
	if p.Flags&pfRead != 0 {
		prot |= syscall.PROT_READ
	}
	if p.Flags&pfWrite != 0 {
		prot |= syscall.PROT_WRITE
	}
	if p.Flags&pfExecute != 0 {
		prot |= syscall.PROT_EXEC
	}

	next := l.pageStart(p.Vaddr) // the first page that is not mapped yet
	if p.Filesz > 0 {
		dataEnd := p.Vaddr + p.Filesz
		if _, errno := mmap(l.base+uintptr(next), dataEnd-next, prot, syscall.MAP_FIXED, l.fd, l.pageStart(p.Off)); errno != 0 {
			return errno
		}
		next = l.pageEnd(dataEnd)
		if p.Memsz > p.Filesz { // the zero-filled part starts in the last page of data
			clear(unsafe.Slice((*byte)(pointer(l.base+uintptr(dataEnd))), next-dataEnd))
		}
	}
	if end := l.pageEnd(p.Vaddr + p.Memsz); end > next {
		_, errno := sys(syscall.SYS_MPROTECT, l.base+uintptr(next), uintptr(end-next), prot, 0) // the reservation is zero-filled
		return errno
	}
	return 0
}

func (l *loader) unmap() { sysTry(syscall.SYS_MUNMAP, l.base, uintptr(l.size), 0) }

func (l *loader) pageStart(addr uint64) uint64 { return addr &^ (l.pageSize - 1) }
func (l *loader) pageEnd(addr uint64) uint64   { return l.pageStart(addr + l.pageSize - 1) }

func hasPrefix(data []byte, prefix string) bool {
	for i := range len(prefix) {
		if i == len(data) || data[i] != prefix[i] {
			return false
		}
	}
	return true
}
