package codeimage

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
)

// maxPayload is the most bytes that a part is decompressed to.
const maxPayload = 1 << 30

// payload is the bytes of a part, which a fatbin may have compressed.
type payload struct {
	data        []byte
	compression uint64 // flagLZ4, flagZstd or 0
	size        uint64 // when decompressed
}

func (p payload) decompress() (data []byte, ok bool) {
	switch {
	case p.compression == 0:
		return p.data, true
	case p.size > maxPayload:
		return nil, false
	case p.compression == flagLZ4:
		data = decodeLZ4(p.data, int(p.size))
	default:
		data = decodeZstd(p.data, p.size)
	}
	if uint64(len(data)) != p.size {
		return nil, false
	}
	return data, true
}

// decodeLZ4 decodes an LZ4 block of at most limit bytes. It returns nil if the block is corrupt.
func decodeLZ4(src []byte, limit int) (dst []byte) {
	// length completes a length of which the token held the first four bits.
	length := func(n int) int {
		for more := n == 15; more && len(src) > 0 && n <= limit; src = src[1:] {
			n, more = n+int(src[0]), src[0] == 255
		}
		return n
	}
	for len(src) > 0 {
		token := src[0]
		src = src[1:]
		literals := length(int(token >> 4))
		if literals > len(src) {
			return nil
		}
		if dst, src = append(dst, src[:literals]...), src[literals:]; len(src) < 2 {
			break // the last sequence has no match
		}
		from := len(dst) - int(le.Uint16(src))
		src = src[2:]
		match := length(int(token&15)) + 4
		if from < 0 || from == len(dst) || match > limit-len(dst) {
			return nil
		}
		for match > 0 { // a match may run on into the bytes that it produces
			n := min(match, len(dst)-from)
			dst, match = append(dst, dst[from:from+n]...), match-n
		}
	}
	return dst
}

// decodeZstd decodes a Zstandard frame of size bytes. It returns nil if the frame is corrupt.
//
// The standard library has a decoder, but offers it only for compressed ELF
// sections. So the frame is given the headers of an ELF file with one such
// section, which saves every user of the driver a dependency.
func decodeZstd(frame []byte, size uint64) []byte {
	headers := struct {
		file       elf.Header64
		sections   [2]elf.Section64 // the first must be empty
		compressed elf.Chdr64
	}{
		file:       elf.Header64{Version: uint32(elf.EV_CURRENT), Shoff: elfHeaderSize, Shentsize: elfSectionSize, Shnum: 2},
		compressed: elf.Chdr64{Type: uint32(elf.COMPRESS_ZSTD), Size: size},
	}
	ident := headers.file.Ident[:]
	copy(ident, elfMagic)
	ident[elf.EI_CLASS], ident[elf.EI_DATA], ident[elf.EI_VERSION] = byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)
	headers.sections[1] = elf.Section64{
		Type: uint32(elf.SHT_PROGBITS), Flags: uint64(elf.SHF_COMPRESSED),
		Off: elfHeaderSize + 2*elfSectionSize, Size: uint64(binary.Size(headers.compressed) + len(frame)),
	}
	wrapped, _ := binary.Append(nil, le, &headers) // it fails only for a type of no fixed size
	f, err := elf.NewFile(bytes.NewReader(append(wrapped, frame...)))
	if err != nil {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(f.Sections[1].Open(), int64(size)))
	if err != nil {
		return nil
	}
	return data
}
