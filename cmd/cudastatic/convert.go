package main

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unsafe"

	"github.com/purecuda/purecuda/internal/startup/record"
)

// convert edits a program's image so that the kernel starts it as a static one, at the stub of package
// startup. No code is added and nothing moves: only the ELF headers and the stub's record change. If
// the program is already static, or there is an error, nothing changes.
func convert(image []byte) (changed bool, err error) {
	f, err := parse(image)
	if err != nil || isStatic(f) {
		return false, err
	}
	info, err := buildinfo.Read(bytes.NewReader(image))
	if err != nil {
		return false, errors.New("it is not a Go program")
	}
	if err := checkBuild(f, info); err != nil {
		return false, err
	}
	rec, recordOffset, found := findRecord(f, image)
	if !found {
		return false, explainNoStub(info)
	}
	if rec.Version != record.Version {
		return false, fmt.Errorf("its start-up stub has version %d, and this cudastatic knows version %d; "+
			"run go tool cudastatic in the program's own module", rec.Version, record.Version)
	}
	var header elf.Header64
	if _, err := binary.Decode(image, binary.LittleEndian, &header); err != nil {
		return false, errTruncated
	}
	if uint64(header.Phentsize) != programHeaderSize || len(f.Progs) > len(rec.Headers) {
		return false, errors.New("its program headers are not those that Go's linker writes")
	}
	if err := saveDynamicProgram(&rec, f, loaderPath(f, image)); err != nil {
		return false, err
	}

	put(image, recordOffset, rec)
	makeStatic(image, f, header, rec.Stub)
	return true, nil
}

const programHeaderSize = uint64(unsafe.Sizeof(record.ProgramHeader{}))

// findRecord returns the stub's record and its offset in the file.
func findRecord(f *elf.File, image []byte) (rec record.Record, offset uint64, found bool) {
	for _, p := range f.Progs {
		if p.Type != elf.PT_LOAD || p.Flags&elf.PF_W == 0 || p.Filesz == 0 {
			continue
		}
		data := image[p.Off:][:p.Filesz]
		for at := 0; ; at += len(record.Magic) {
			skip := bytes.Index(data[at:], []byte(record.Magic))
			if skip < 0 {
				break
			}
			at += skip
			if _, err := binary.Decode(data[at:], binary.LittleEndian, &rec); err == nil && rec.Self == p.Vaddr+uint64(at) {
				return rec, p.Off + uint64(at), true
			}
		}
	}
	return record.Record{}, 0, false
}

// loaderPath returns where the stub should look for glibc's loader. That is where the program did,
// unless it names musl's, as Go's linker makes it do when it runs on Alpine.
func loaderPath(f *elf.File, image []byte) string {
	var name string
	if p := segment(f, elf.PT_INTERP); p.Filesz > 0 {
		name, _, _ = strings.Cut(string(image[p.Off:][:p.Filesz]), "\x00")
	}
	if name == "" || strings.HasPrefix(path.Base(name), "ld-musl-") {
		return glibcLoaders[f.Machine]
	}
	return name
}

// saveDynamicProgram stores in the record what glibc's loader needs to know about the program.
func saveDynamicProgram(rec *record.Record, f *elf.File, loader string) error {
	if len(loader) >= len(rec.Loader) {
		return fmt.Errorf("the path of its loader is longer than %d bytes", len(rec.Loader)-1)
	}
	copy(rec.Loader[:], loader)
	rec.Entry = f.Entry
	rec.NumHeaders = uint64(len(f.Progs))
	for i, p := range f.Progs {
		h := programHeader(p)
		switch p.Type {
		case elf.PT_PHDR: // the loader compares this with where it finds the headers, to learn the program's base
			h.Vaddr = rec.Self + uint64(unsafe.Offsetof(rec.Headers))
		case elf.PT_INTERP:
			h.Vaddr = rec.Self + uint64(unsafe.Offsetof(rec.Loader))
			h.Filesz, h.Memsz = uint64(len(loader)+1), uint64(len(loader)+1)
		}
		rec.Headers[i] = h
	}
	return nil
}

// makeStatic rewrites the ELF headers: the entry point is the stub, and nothing marks the file as dynamic.
func makeStatic(image []byte, f *elf.File, header elf.Header64, stub uint64) {
	kept := slices.DeleteFunc(slices.Clone(f.Progs), func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC })
	table := make([]record.ProgramHeader, len(f.Progs)) // the entries left over are cleared
	for i, p := range kept {
		table[i] = programHeader(p)
		if p.Type == elf.PT_PHDR {
			size := uint64(len(kept)) * programHeaderSize
			table[i].Filesz, table[i].Memsz = size, size
		}
	}
	put(image, header.Phoff, table)

	// Packaging tools find a program's dependencies through its sections, so the dynamic section becomes
	// plain data too.
	for i, s := range f.Sections {
		if s.Type == elf.SHT_DYNAMIC {
			put(image, header.Shoff+uint64(i)*uint64(header.Shentsize)+uint64(unsafe.Offsetof(elf.Section64{}.Type)), elf.SHT_PROGBITS)
		}
	}

	header.Entry, header.Phnum = stub, uint16(len(kept))
	put(image, 0, header)
}

func programHeader(p *elf.Prog) record.ProgramHeader {
	return record.ProgramHeader{
		Type: uint32(p.Type), Flags: uint32(p.Flags), Off: p.Off, Vaddr: p.Vaddr, Paddr: p.Paddr,
		Filesz: p.Filesz, Memsz: p.Memsz, Align: p.Align,
	}
}

// put overwrites a value of fixed size that was read from that same offset, and so is known to fit.
func put[T any](image []byte, offset uint64, value T) {
	if _, err := binary.Encode(image[offset:], binary.LittleEndian, value); err != nil {
		panic(err)
	}
}
