// Package backend writes optimised functions as PTX.
package backend

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/compiler/ir"
	"github.com/purecuda/purecuda/internal/ptx"
)

const (
	// version is the newest PTX that every CUDA 12 driver reads.
	version ptx.Version = 80
	// leastCapability has the memory model, and barriers that allow for threads
	// that have ended.
	leastCapability = 70
)

// Capability returns the compute capability that f needs, such as 80.
func Capability(f *ir.Func) int {
	capability := leastCapability
	for v := range f.All {
		if v.Op == ir.Require {
			capability = max(capability, int(v.Int))
		}
	}
	return capability
}

// Module collects entry points.
type Module struct {
	capability int
	site       func(pos *ir.Pos, text string) int

	files   map[string]int
	globals map[*ir.Variable]ptx.Name
	header  []ptx.Decl // what the entries refer to
	entries []ptx.Decl

	hasPanic, hasPrintf, hasDynamicShared bool
}

// NewModule returns an empty module. It calls site for the number of each place
// where a kernel can panic.
func NewModule(capability int, site func(pos *ir.Pos, text string) int) *Module {
	return &Module{capability: capability, site: site, files: map[string]int{}, globals: map[*ir.Variable]ptx.Name{}}
}

// PTX returns the module's text.
func (m *Module) PTX() []byte {
	module := ptx.Module{
		Version: version, Target: fmt.Sprintf("sm_%d", m.capability), AddressSize: 64,
		Decls: slices.Concat(m.header, m.entries),
	}
	return []byte(module.String())
}

// Identifier spells a Go name with the characters that PTX allows. The result has
// a dollar sign only before a hexadecimal digit, which leaves others for suffixes.
func Identifier(name string) string {
	var b strings.Builder
	for _, r := range name {
		if r < 0x80 {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "$%06x", r)
		}
	}
	if reserved := []string{"_", "A7", "WARP_SZ", "vprintf", "function_name", "inlined_at"}; slices.Contains(reserved, name) {
		b.WriteString("$0")
	}
	return b.String()
}

func (m *Module) location(pos *ir.Pos) ptx.Loc {
	pos = pos.User()
	if m.files[pos.File] == 0 {
		m.files[pos.File] = len(m.files) + 1
		printable := strings.Map(func(r rune) rune {
			if r < ' ' || r > '~' || r == '"' || r == '\\' {
				return '_'
			}
			return r
		}, pos.File)
		m.header = append(m.header, &ptx.File{Index: len(m.files), Name: printable})
	}
	return ptx.Loc{Position: ptx.Position{File: m.files[pos.File], Line: pos.Line, Column: pos.Column}}
}

func declare(v *ir.Variable, name string) *ptx.Variable {
	return &ptx.Variable{Space: ptx.Space(v.Space.Name()), Align: int(v.Align), Type: ptx.B8, Name: name, Dims: []int64{max(v.Size, 1)}}
}

// table returns the name of a table, which it declares after those that it points to.
func (m *Module) table(v *ir.Variable) ptx.Name {
	if name, ok := m.globals[v]; ok {
		return name
	}
	for _, at := range slices.Sorted(maps.Keys(v.Pointers)) {
		m.table(v.Pointers[at])
	}
	decl := declare(v, fmt.Sprintf("%s$table%d", Identifier(v.Name), len(m.globals)))
	var values ptx.Vector
	if len(v.Pointers) == 0 {
		for _, b := range bytes.TrimRight(v.Data, "\x00") {
			values = append(values, ptx.Int(b))
		}
	} else {
		decl.Type, decl.Dims = ptx.U64, []int64{v.Size / 8}
		for at := int64(0); at < v.Size; at += 8 {
			word := int64(binary.LittleEndian.Uint64(v.Data[at:]))
			if target := v.Pointers[at]; target != nil {
				values = append(values, ptx.Symbol{Name: m.globals[target], Offset: word, Generic: true})
			} else {
				values = append(values, ptx.Int(word))
			}
		}
	}
	if len(values) > 0 {
		decl.Init = values
	}
	m.globals[v], m.header = ptx.Name(decl.Name), append(m.header, decl)
	return m.globals[v]
}

func (m *Module) dynamicShared(v *ir.Variable) ptx.Name {
	const name = "dynamic$shared"
	if !m.hasDynamicShared {
		decl := declare(v, name)
		decl.Linkage, decl.Dims = ptx.Extern, []int64{0}
		m.hasDynamicShared, m.header = true, append(m.header, decl)
	}
	return name
}

func (m *Module) declarePrintf() {
	if !m.hasPrintf {
		param := func(t ptx.Type, name string) *ptx.Variable {
			return &ptx.Variable{Space: ptx.Param, Type: t, Name: name}
		}
		m.hasPrintf, m.header = true, append(m.header, &ptx.Function{
			Linkage: ptx.Extern, Name: "vprintf",
			Results: []*ptx.Variable{param(ptx.B32, "count")},
			Params:  []*ptx.Variable{param(ptx.B64, "format"), param(ptx.B64, "values")},
		})
	}
}
