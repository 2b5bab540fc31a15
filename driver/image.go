package driver

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

var (
	cubinMagic  = []byte("\x7fELF")
	fatbinMagic = []byte{0x50, 0xed, 0x55, 0xba}
)

// checkImage makes sure that a binary image is as long as its headers say. The
// driver takes no length, and would read past the end of one that is cut short.
func checkImage(image []byte) error {
	switch {
	case len(image) == 0:
		return cudaerr.Invalid("the image is empty")
	case bytes.HasPrefix(image, cubinMagic) && !cubinWhole(image),
		bytes.HasPrefix(image, fatbinMagic) && !fatbinWhole(image):
		return cudaerr.Invalid("the image is %s that is cut short at %d bytes", describeImage(image), len(image))
	}
	return nil
}

var le = binary.LittleEndian

func within(image []byte, offset, size uint64) bool {
	return offset <= uint64(len(image)) && size <= uint64(len(image))-offset
}

func fatbinWhole(image []byte) bool {
	return len(image) >= 16 && within(image, uint64(le.Uint16(image[6:])), le.Uint64(image[8:]))
}

// cubinWhole checks the two tables of a 64-bit ELF file, and its standard
// sections. NVIDIA's own section types include some that take no room.
func cubinWhole(image []byte) bool {
	const headerSize, sectionSize, noBits, vendorTypes = 64, 64, 8, 0x60000000
	if len(image) < headerSize {
		return false
	}
	u16 := func(at int) uint64 { return uint64(le.Uint16(image[at:])) }
	segments, sections, count := le.Uint64(image[32:]), le.Uint64(image[40:]), u16(60)
	if !within(image, segments, u16(54)*u16(56)) || !within(image, sections, count*sectionSize) {
		return false
	}
	for i := range count {
		s := image[sections+i*sectionSize:]
		kind := le.Uint32(s[4:])
		if kind != noBits && kind < vendorTypes && !within(image, le.Uint64(s[24:]), le.Uint64(s[32:])) {
			return false
		}
	}
	return true
}

func describeImage(image []byte) string {
	switch {
	case bytes.HasPrefix(image, cubinMagic):
		return "a cubin"
	case bytes.HasPrefix(image, fatbinMagic):
		return "a fatbin"
	}
	if version := directive(image, ".version"); version != "" {
		return fmt.Sprintf("PTX %s for %s", version, directive(image, ".target"))
	}
	return "neither PTX nor a cubin nor a fatbin"
}

// directive returns the first word after a PTX directive.
func directive(ptx []byte, name string) string {
	for line := range bytes.Lines(ptx) {
		if words := bytes.Fields(line); len(words) > 1 && string(words[0]) == name {
			return string(bytes.TrimSuffix(words[1], []byte(",")))
		}
	}
	return ""
}
