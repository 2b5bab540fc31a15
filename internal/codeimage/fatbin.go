package codeimage

import "github.com/purecuda/purecuda/internal/ptx"

// A fatbin is a header and a row of entries, each of which is a header and a payload.
const (
	fatbinMagic      = "\x50\xED\x55\xBA"
	fatbinHeaderSize = 16
	entryHeaderSize  = 64 // at least
)

// The bits of an entry's flags.
const (
	flagLZ4      = 1 << 13
	flagZstd     = 1 << 15
	flagSpecific = 1 << 20 // as in sm_90a
	flagFamily   = 1 << 21 // as in sm_100f
)

// fatbinParts returns a fatbin's PTX and cubins, and whether the file is as long
// as its header says. If an entry makes no sense, it returns no parts.
func fatbinParts(data []byte) (parts []part, whole bool) {
	if len(data) < fatbinHeaderSize {
		return nil, false
	}
	entries, whole := within(data, uint64(le.Uint16(data[6:])), le.Uint64(data[8:]))
	for len(entries) >= entryHeaderSize {
		headerSize := uint64(le.Uint32(entries[4:]))
		body, ok := within(entries, headerSize, le.Uint64(entries[8:]))
		if !ok || headerSize < entryHeaderSize {
			return nil, whole
		}
		if p := fatbinPart(entries, body); p.kind != Unknown {
			parts = append(parts, p)
		}
		entries = entries[headerSize:][len(body):]
	}
	return parts, whole
}

func fatbinPart(header, body []byte) part {
	const entryPTX, entryCubin = 1, 2
	p := part{arch: ptx.Arch{Number: int(le.Uint16(header[28:]))}, payload: payload{data: body}}
	switch le.Uint16(header) {
	case entryPTX:
		p.kind, p.version = PTX, ptx.Version(10*int(le.Uint16(header[26:]))+int(le.Uint16(header[24:])))
	case entryCubin:
		p.kind = Cubin
	}

	flags := le.Uint64(header[40:])
	if flags&flagSpecific != 0 {
		p.arch.Suffix = "a"
	} else if flags&flagFamily != 0 {
		p.arch.Suffix = "f"
	}
	if p.compression = flags & (flagLZ4 | flagZstd); p.compression != 0 {
		p.data, _ = within(body, 0, uint64(le.Uint32(header[16:]))) // the rest is padding
		p.size = le.Uint64(header[56:])
	}
	return p
}
