// Package codeimage reads the files that hold GPU code: PTX, cubins and fatbins.
// It finds their targets, kernels and parameters without calling the driver.
//
// NVIDIA does not document the binary formats. The layouts here were read from
// the output of its tools (see scripts/generate-test-images). Whatever does not
// match them is reported as unknown and left for the driver to judge.
package codeimage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/ptx"
	"github.com/purecuda/purecuda/internal/textfile"
)

// Kind is the format of an image.
type Kind uint8

// The formats.
const (
	Unknown Kind = iota
	PTX
	Cubin
	Fatbin
	Object  // an object file for the CPU, which may have GPU code inside
	Archive // a static library of such files
	Program // an executable or a shared library for the CPU
)

func (k Kind) String() string {
	return [...]string{
		"neither PTX nor a cubin nor a fatbin", "PTX", "a cubin", "a fatbin",
		"an object file for the CPU", "a static library", "a program or shared library for the CPU",
	}[k]
}

var le = binary.LittleEndian

// KindOf recognizes the binary formats by their first bytes. Text is Unknown.
func KindOf(data []byte) Kind {
	const coffAMD64, coffARM64 = "\x64\x86", "\x64\xAA"
	has := func(magic string) bool { return bytes.HasPrefix(data, []byte(magic)) }
	switch {
	case has(elfMagic):
		return elfKind(data)
	case has(fatbinMagic):
		return Fatbin
	case has("!<arch>\n"):
		return Archive
	case has(coffAMD64), has(coffARM64):
		return Object
	}
	return Unknown
}

// Image is a file of GPU code.
type Image struct {
	Kind Kind
	// Data is the file as the driver takes it: a copy, with PTX in plain ASCII,
	// and with a zero byte added.
	Data []byte
	// CutAtLine is the line of a zero byte in text that has more after it, or 0.
	// The driver stops reading there.
	CutAtLine int

	parts []part
}

// part is code for one architecture. A fatbin has several, and PTX or a cubin is one.
type part struct {
	kind    Kind // PTX or Cubin
	arch    ptx.Arch
	version ptx.Version // of PTX
	payload
}

// Read identifies an image. It fails if the driver could not be given the image
// safely: the driver takes no length, and would read past the end of a binary
// that is shorter than its headers say.
func Read(data []byte) (*Image, error) {
	if len(data) == 0 {
		return nil, errors.New("the image is empty")
	}
	im := &Image{Kind: KindOf(data)}
	if im.Kind == Unknown {
		if isPTX, err := im.readPTX(data); isPTX {
			return im, err
		}
	}
	im.Data = slices.Concat(data, []byte{0})
	data = im.Data[:len(data)]

	whole := true
	if im.Kind == Fatbin {
		im.parts, whole = fatbinParts(data)
	} else if bytes.HasPrefix(data, []byte(elfMagic)) {
		_, whole = elfSections(data)
	}
	if !whole {
		return nil, fmt.Errorf("the image is %v that is cut short at %d bytes", im.Kind, len(data))
	}
	if im.Kind == Cubin {
		im.parts = []part{{kind: Cubin, arch: cubinArch(data), payload: payload{data: data}}}
	}
	return im, nil
}

func (im *Image) readPTX(data []byte) (isPTX bool, err error) {
	text, rest, _ := strings.Cut(textfile.Decode(string(data)), "\x00")
	if strings.Trim(rest, "\x00\n") != "" {
		im.CutAtLine = 1 + strings.Count(text, "\n")
	}
	if text, isPTX, err = ptx.ForDriver(text); !isPTX || err != nil {
		return isPTX, err
	}
	header, _ := ptx.ParseHeader(text)
	arch, _ := ptx.ParseArch(header.Target)
	im.Kind, im.Data = PTX, append(append(make([]byte, 0, len(text)+1), text...), 0)
	im.parts = []part{{kind: PTX, arch: arch, version: header.Version, payload: payload{data: im.Data}}}
	return true, nil
}

// String describes the image and its targets, as in "a cubin for sm_80".
func (im *Image) String() string {
	var parts []string
	for _, p := range im.parts {
		if text := p.String(); !slices.Contains(parts, text) {
			parts = append(parts, text)
		}
	}
	switch {
	case len(parts) == 0:
		return im.Kind.String()
	case im.Kind == Fatbin:
		return "a fatbin with " + strings.Join(parts, " and ")
	}
	return parts[0]
}

func (p part) String() string {
	text := p.kind.String()
	if p.version != 0 {
		text += " " + p.version.String()
	}
	if p.arch.Number != 0 {
		text += " for " + p.arch.String()
	}
	return text
}

// runsOn reports whether the part suits a GPU, which is given as 90 for sm_90.
func (p part) runsOn(gpu int) bool {
	if p.arch.Number == 0 {
		return true
	}
	return p.arch.CompilesFor(gpu) && (p.kind == PTX || p.arch.Number/10 == gpu/10)
}

// partFor returns the part that the driver chooses for a GPU: the newest cubin
// that runs on it, or else the newest such PTX.
func (im *Image) partFor(gpu int) (best *part) {
	for i, p := range im.parts {
		if p.runsOn(gpu) && (best == nil || p.kind == Cubin && best.kind == PTX || p.kind == best.kind && p.arch.Number > best.arch.Number) {
			best = &im.parts[i]
		}
	}
	return best
}

// ForOtherGPUs reports whether the image has code, and none of it for the GPU,
// which is given as 90 for sm_90.
func (im *Image) ForOtherGPUs(gpu int) bool { return len(im.parts) > 0 && im.partFor(gpu) == nil }

// PTXFor returns the PTX that the driver would compile for the GPU, or "" if it
// would use a cubin or has nothing to use.
func (im *Image) PTXFor(gpu int) string { return im.partFor(gpu).text() }

// AnyPTXFor returns the newest PTX that suits the GPU, even if a cubin does too, or "".
func (im *Image) AnyPTXFor(gpu int) string {
	onlyPTX := Image{parts: slices.DeleteFunc(slices.Clone(im.parts), func(p part) bool { return p.kind != PTX })}
	return onlyPTX.PTXFor(gpu)
}

// text returns "" unless p is PTX that can be read. p may be nil.
func (p *part) text() string {
	if p == nil || p.kind != PTX {
		return ""
	}
	data, _ := p.decompress() // nil if that fails
	text, _, _ := bytes.Cut(data, []byte{0})
	return string(text)
}

// Contents lists what the image has for a GPU, which is given as 90 for sm_90.
// It returns nil if it cannot tell. The result keeps no reference to the image.
func (im *Image) Contents(gpu int) *Contents {
	if text := im.PTXFor(gpu); text != "" {
		return ptxContents(text)
	}
	if p := im.partFor(gpu); p != nil && p.kind == Cubin {
		if data, ok := p.decompress(); ok {
			return cubinContents(data)
		}
	}
	return nil
}

// within returns size bytes of data from offset, and whether data has them.
func within(data []byte, offset, size uint64) ([]byte, bool) {
	if offset > uint64(len(data)) || size > uint64(len(data))-offset {
		return nil, false
	}
	return data[offset:][:size], true
}
