// Package record defines the block of data through which cudastatic and a program's start-up stub
// communicate. Package startup links one [Record] into the program. cudastatic finds it in the file,
// without needing a symbol table, and fills in the rest.
package record

// Magic is the start of every record, whatever its version.
const Magic = "purecuda:startup"

// Version numbers the layout of the fields after [Record.Version], and their meaning.
const Version = 1

// A Record is stored little-endian, with no padding.
type Record struct {
	// The linker sets these.
	Magic   [len(Magic)]byte
	Self    uint64 // the record's own address, which tells it from other copies of Magic in the file
	Version uint64
	Stub    uint64 // the address of the stub's first instruction

	// cudastatic sets these. They describe the dynamic program that the file was.
	Entry      uint64 // the Go runtime's entry point
	NumHeaders uint64
	Headers    [16]ProgramHeader
	Loader     [256]byte // the path of glibc's loader, ended by a NUL
}

// A ProgramHeader is ELF's Elf64_Phdr. It is declared here so that users' programs need not link
// debug/elf.
type ProgramHeader struct {
	Type   uint32
	Flags  uint32
	Off    uint64
	Vaddr  uint64
	Paddr  uint64
	Filesz uint64
	Memsz  uint64
	Align  uint64
}
