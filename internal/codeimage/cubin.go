package codeimage

import (
	"bytes"
	"debug/elf"
	"iter"
	"strings"

	"github.com/purecuda/purecuda/internal/ptx"
)

// A cubin is a 64-bit ELF file. Package debug/elf refuses those from CUDA 12,
// whose header holds the toolkit's version in place of ELF's, so this file reads
// the few tables that it needs by itself.

const (
	elfMagic       = elf.ELFMAG
	elfHeaderSize  = 64
	elfSectionSize = 64
	elfSymbolSize  = 24
)

func elfType(data []byte) elf.Type { return elf.Type(le.Uint16(data[16:])) }

func elfKind(data []byte) Kind {
	const machineCUDA = 190
	switch {
	case len(data) < elfHeaderSize || le.Uint16(data[18:]) == machineCUDA:
		return Cubin
	case elfType(data) == elf.ET_REL:
		return Object
	}
	return Program
}

type section struct {
	name string
	kind elf.SectionType
	link uint32
	data []byte
}

// elfSections returns a file's sections, and whether the file holds all that its
// headers describe.
func elfSections(data []byte) (sections []section, whole bool) {
	if len(data) < elfHeaderSize {
		return nil, false
	}
	u16 := func(at int) uint64 { return uint64(le.Uint16(data[at:])) }
	_, hasSegments := within(data, le.Uint64(data[32:]), u16(54)*u16(56))
	table, hasSections := within(data, le.Uint64(data[40:]), u16(60)*elfSectionSize)
	if !hasSegments || !hasSections {
		return nil, false
	}

	sections = make([]section, u16(60))
	for i := range sections {
		header := table[i*elfSectionSize:]
		s := section{kind: elf.SectionType(le.Uint32(header[4:])), link: le.Uint32(header[40:])}
		var ok bool
		s.data, ok = within(data, le.Uint64(header[24:]), le.Uint64(header[32:]))
		// Some of NVIDIA's own section types take no room in the file either.
		if !ok && s.kind != elf.SHT_NOBITS && s.kind < elf.SHT_LOOS {
			return nil, false
		}
		sections[i] = s
	}
	if names := u16(62); names < uint64(len(sections)) {
		for i := range sections {
			sections[i].name = stringAt(sections[names].data, le.Uint32(table[i*elfSectionSize:]))
		}
	}
	return sections, true
}

func stringAt(table []byte, offset uint32) string {
	text, _, _ := bytes.Cut(table[min(uint64(offset), uint64(len(table))):], []byte{0})
	return string(text)
}

// cubinArch returns the architecture of a cubin that is whole.
func cubinArch(data []byte) ptx.Arch {
	const specificFlag, specificAttribute = 0x800, 9
	flags := le.Uint32(data[48:])
	arch, specific := ptx.Arch{Number: int(flags & 0xFF)}, flags&specificFlag != 0
	if data[elf.EI_ABIVERSION] >= 8 {
		arch.Number, specific = int(flags>>8&0xFF), false
		sections, _ := elfSections(data)
		for _, s := range sections {
			if s.name == ".nv.compat" {
				for id, value := range attributes(s.data) {
					specific = specific || id == specificAttribute && len(value) > 0 && value[0] != 0
				}
			}
		}
	}
	if specific {
		arch.Suffix = "a"
	}
	return arch
}

// attributes yields the records of an .nv.info or .nv.compat section. Each has a
// byte for its format, a byte for its identity, and two bytes that are either
// its value or the length of a value that follows.
func attributes(data []byte) iter.Seq2[byte, []byte] {
	const variableLength = 4
	return func(yield func(byte, []byte) bool) {
		for rest := data; len(rest) >= 4; {
			format, id, value := rest[0], rest[1], rest[2:4]
			if rest = rest[4:]; format == variableLength {
				n := min(int(le.Uint16(value)), len(rest))
				value, rest = rest[:n], rest[n:]
			}
			if !yield(id, value) {
				return
			}
		}
	}
}

func cubinContents(data []byte) *Contents {
	const (
		kernelFlag   = 0x10            // in a symbol's "other" field
		deviceObject = elf.SymType(13) // a variable in relocatable code
	)
	sections, _ := elfSections(data)
	var symbols, names []byte
	info := map[string][]byte{}
	for _, s := range sections {
		if s.kind == elf.SHT_SYMTAB && uint64(s.link) < uint64(len(sections)) {
			symbols, names = s.data, sections[s.link].data
		} else if kernel, ok := strings.CutPrefix(s.name, ".nv.info."); ok {
			info[kernel] = s.data
		}
	}
	if symbols == nil {
		return nil
	}

	c := &Contents{Kernels: map[string]*Kernel{}, Relocatable: elfType(data) == elf.ET_REL}
	c.Linked = !c.Relocatable
	for ; len(symbols) >= elfSymbolSize; symbols = symbols[elfSymbolSize:] {
		name, kind := stringAt(names, le.Uint32(symbols)), elf.ST_TYPE(symbols[4])
		switch {
		case elf.SectionIndex(le.Uint16(symbols[6:])) == elf.SHN_UNDEF:
			if elf.ST_BIND(symbols[4]) == elf.STB_GLOBAL && !ptx.IsSystemCall(name) {
				c.Imports = append(c.Imports, name)
			}
		case kind == elf.STT_FUNC && symbols[5]&kernelFlag != 0:
			if _, twice := c.Kernels[name]; twice { // a static kernel has the name too
				c.Kernels[name] = nil
			} else {
				c.Kernels[name] = cubinKernel(info[name])
			}
		case kind == elf.STT_OBJECT || kind == deviceObject:
			c.Variables = append(c.Variables, name)
		}
	}
	return c
}

// cubinKernel reads a kernel's .nv.info section. It returns nil unless the
// parameters that it finds fill the space that the kernel has for them, so that
// a new format is not taken for a kernel with fewer parameters.
func cubinKernel(info []byte) *Kernel {
	const requiredThreads, param, paramSpace, largeParam = 0x10, 0x17, 0x19, 0x45
	k := new(Kernel)
	sizes := map[int]int{}
	var end, space int
	for id, value := range attributes(info) {
		switch {
		case id == requiredThreads && len(value) == 12:
			k.Threads = [3]uint32{le.Uint32(value), le.Uint32(value[4:]), le.Uint32(value[8:])}
		case id == paramSpace && len(value) == 2:
			space = int(le.Uint16(value))
		case (id == param || id == largeParam) && len(value) == 12:
			index, offset, size := int(le.Uint16(value[4:])), int(le.Uint16(value[6:])), int(le.Uint16(value[8:]))
			if id == param {
				size = int(le.Uint32(value[8:]) >> 18)
			}
			sizes[index], end = size, max(end, offset+size)
		}
	}
	if len(info) == 0 || end != space {
		return nil
	}
	k.Params = make([]Param, len(sizes))
	for i := range k.Params {
		if k.Params[i].Size = sizes[i]; sizes[i] == 0 {
			return nil
		}
	}
	return k
}
