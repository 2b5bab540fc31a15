package matrix_test

import (
	"fmt"
	"strings"
)

// This file lists every form of the matrix instructions, and writes a kernel for each.

// registers is an operand in braces.
type registers struct {
	element string // the type of the values packed in each register
	count   int
}

func (r registers) size() int { return max(widths[r.element]/8, 4) }

// widths has the bits of each type.
var widths = map[string]int{
	"b1": 1, "s4": 4, "u4": 4, "s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8,
	"b16": 16, "f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "s32": 32, "f64": 64,
}

// fragment returns the registers that hold so many values, spread over a warp.
func fragment(element string, values int) registers {
	r := registers{element: element}
	r.count = values * widths[element] / 8 / 32 / r.size()
	return r
}

// form is one instruction. Its kernel runs one trial in each block of 32
// threads. A trial's input is the source registers, or for a load a tile of
// memory. Its output is the result's registers, or for a store a tile of memory.
type form struct {
	mnemonic string
	result   registers   // none for a store
	sources  []registers // none for a load
	stride   int         // of a wmma.load or wmma.store, or 0 to leave it out
}

const tileSize = 4096

func (f form) String() string {
	if f.stride != 0 {
		return fmt.Sprintf("%s,%d", f.mnemonic, f.stride)
	}
	return f.mnemonic
}

func (f form) isProduct() bool { return len(f.sources) == 3 }
func (f form) isLoad() bool    { return f.sources == nil }
func (f form) isStore() bool   { return f.result.count == 0 }

func (f form) inputSize() (bytes int) {
	if f.isLoad() {
		return tileSize
	}
	for _, r := range f.sources {
		bytes += 32 * r.count * r.size()
	}
	return bytes
}

func (f form) outputSize() int {
	if f.isStore() {
		return tileSize
	}
	return 32 * f.result.count * f.result.size()
}

type shape struct{ m, n, k int }

func (s shape) String() string { return fmt.Sprintf("m%dn%dk%d", s.m, s.n, s.k) }

// expand returns every way to replace each "{a,b}" in a pattern by one of its choices.
func expand(pattern string) (all []string) {
	before, rest, found := strings.Cut(pattern, "{")
	if !found {
		return []string{pattern}
	}
	choices, after, _ := strings.Cut(rest, "}")
	for choice := range strings.SplitSeq(choices, ",") {
		all = append(all, expand(before+choice+after)...)
	}
	return all
}

// split returns the shape and the types that a mnemonic names.
func split(mnemonic string) (s shape, types []string) {
	for modifier := range strings.SplitSeq(mnemonic, ".") {
		var named shape
		if _, err := fmt.Sscanf(modifier, "m%dn%dk%d", &named.m, &named.n, &named.k); err == nil {
			s = named
		} else if widths[modifier] > 0 {
			types = append(types, modifier)
		}
	}
	return s, types
}

var products = []string{
	"mma.sync.aligned.m8n8k4.{row,col}.{row,col}.{f16.f16.f16.f16,f32.f16.f16.f16,f32.f16.f16.f32}",
	"mma.sync.aligned.m16n8k{8,16}.row.col.{f16.f16.f16.f16,f32.f16.f16.f32,f32.bf16.bf16.f32}",
	"mma.sync.aligned.m16n8k{4,8}.row.col.f32.tf32.tf32.f32",
	"mma.sync.aligned.m16n8k{16,32}.row.col.f32.{e4m3,e5m2}.{e4m3,e5m2}.f32",
	"mma.sync.aligned.m16n8k{16,32}.row.col.f16.{e4m3,e5m2}.{e4m3,e5m2}.f16",
	"mma.sync.aligned.{m8n8k4,m16n8k4,m16n8k8,m16n8k16}.row.col{,.rn,.rz,.rm,.rp}.f64.f64.f64.f64",
	"mma.sync.aligned.{m8n8k16,m16n8k16,m16n8k32}.row.col{,.satfinite}.s32.{s8,u8}.{s8,u8}.s32",
	"mma.sync.aligned.{m8n8k32,m16n8k32,m16n8k64}.row.col{,.satfinite}.s32.{s4,u4}.{s4,u4}.s32",
	"mma.sync.aligned.{m8n8k128,m16n8k128,m16n8k256}.row.col.s32.b1.b1.s32.{and,xor}.popc",

	"wmma.mma.sync.aligned.{row,col}.{row,col}.{m16n16k16,m32n8k16,m8n32k16}.{f16,f32}.{f16,f32}",
	"wmma.mma.sync.aligned.{row,col}.{row,col}.{m16n16k16,m32n8k16,m8n32k16}.f32.bf16.bf16.f32",
	"wmma.mma.sync.aligned.{row,col}.{row,col}.{m16n16k16,m32n8k16,m8n32k16}.s32.{s8.s8,u8.u8}.s32{,.satfinite}",
	"wmma.mma.sync.aligned.{row,col}.{row,col}.m16n16k8.f32.tf32.tf32.f32",
	"wmma.mma.sync.aligned.{row,col}.{row,col}.m8n8k4{,.rn,.rz,.rm,.rp}.f64.f64.f64.f64",
	"wmma.mma.sync.aligned.row.col.m8n8k32.s32.{s4.s4,u4.u4}.s32{,.satfinite}",
	"wmma.mma.{and,xor}.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32",
}

// The state space takes the place of each %s.
var transfers = []string{
	"wmma.load.{a,b}.sync.aligned.{row,col}.{m16n16k16,m32n8k16,m8n32k16}%s.{f16,bf16,s8,u8}",
	"wmma.load.{a,b}.sync.aligned.{row,col}.{m16n16k8%s.tf32,m8n8k4%s.f64}",
	"wmma.load.{a.sync.aligned.row,b.sync.aligned.col}.{m8n8k32%s.s4,m8n8k32%s.u4,m8n8k128%s.b1}",
	"wmma.{load.c,store.d}.sync.aligned.{row,col}.{m16n16k16,m32n8k16,m8n32k16}%s.{f16,f32,s32}",
	"wmma.{load.c,store.d}.sync.aligned.{row,col}.{m16n16k8%s.f32,m8n8k4%s.f64,m8n8k32%s.s32,m8n8k128%s.s32}",
}

func allForms() (forms []form) {
	for _, pattern := range products {
		for _, mnemonic := range expand(pattern) {
			forms = append(forms, product(mnemonic))
		}
	}
	spaces := []string{".global", ".shared", ""}
	for _, pattern := range transfers {
		for _, mnemonic := range expand(pattern) {
			for _, strided := range []bool{false, true} {
				forms = append(forms, transfer(fmt.Sprintf(mnemonic, spaces[len(forms)%3]), strided))
			}
		}
	}
	for _, count := range []int{1, 2, 4} {
		r := registers{"b16", count}
		for _, modifiers := range expand(fmt.Sprintf(".sync.aligned.m8n8.x%d{,.trans}{,.shared,.shared::cta}.b16", count)) {
			forms = append(forms, form{mnemonic: "ldmatrix" + modifiers, result: r}, form{mnemonic: "stmatrix" + modifiers, sources: []registers{r}})
		}
	}
	one := registers{"b16", 1}
	return append(forms, form{mnemonic: "movmatrix.sync.aligned.m8n8.trans.b16", result: one, sources: []registers{one}})
}

func product(mnemonic string) form {
	s, types := split(mnemonic)
	if len(types) == 2 {
		types = []string{types[0], "f16", "f16", types[1]}
	}
	a, b, c := s.m*s.k, s.k*s.n, s.m*s.n
	switch {
	case types[1] == "f16" && strings.HasPrefix(mnemonic, "wmma"):
		a, b = 512, 512
	case types[1] == "f16" && s.m == 8: // four products at once
		a, b, c = 4*a, 4*b, 4*c
	}
	return form{
		mnemonic: mnemonic, result: fragment(types[0], c),
		sources: []registers{fragment(types[1], a), fragment(types[2], b), fragment(types[3], c)},
	}
}

func transfer(mnemonic string, strided bool) form {
	s, types := split(mnemonic)
	f, role := form{mnemonic: mnemonic}, strings.Split(mnemonic, ".")[2]
	r := fragment(types[0], map[string]int{"a": s.m * s.k, "b": s.k * s.n, "c": s.m * s.n, "d": s.m * s.n}[role])
	if types[0] == "f16" && role < "c" {
		r.count = 8
	}
	if strided {
		f.stride = 128 * 8 / widths[types[0]]
	}
	if role == "d" {
		f.sources = []registers{r}
	} else {
		f.result = r
	}
	return f
}

// module returns PTX in which the kernel of forms[i] is named "form" and i.
func module(forms []form) []byte {
	var b strings.Builder
	b.WriteString(".version 8.7\n.target sm_90\n.address_size 64\n")
	for i, f := range forms {
		f.writeKernel(&b, fmt.Sprint("form", i))
	}
	return []byte(b.String())
}

func (f form) writeKernel(b *strings.Builder, name string) {
	line := func(format string, args ...any) { fmt.Fprintf(b, format+"\n", args...) }
	size := max(f.result.size(), 4)
	if f.isStore() {
		size = f.sources[0].size()
	}
	line(`.visible .entry %s(.param .u64 input, .param .u64 output) {
	.reg .b32 lane, trial, n;
	.reg .b64 in, out, tile, from, to, v<2>;
	.reg .b%d s<24>, d<8>;
	mov.u32 lane, %%tid.x;
	mov.u32 trial, %%ctaid.x;
	ld.param.u64 in, [input];
	ld.param.u64 out, [output];
	mad.wide.u32 in, trial, %d, in;
	mad.wide.u32 out, trial, %d, out;`, name, 8*size, f.inputSize(), f.outputSize())

	var sources []string
	line("\tmad.wide.u32 from, lane, %d, in;", size)
	loaded := 0
	for _, r := range f.sources {
		sources = append(sources, braces("s", loaded, r.count))
		for range r.count {
			line("\tld.global.b%d s%d, [from+%d];", 8*size, loaded, 32*size*loaded)
			loaded++
		}
	}

	copyTile := func(toSpace, to, fromSpace, from string) {
		line("\tbar.sync 0;\n\tmad.wide.u32 from, lane, 16, %s;\n\tmad.wide.u32 to, lane, 16, %s;", from, to)
		for at := 0; at < tileSize; at += 32 * 16 {
			line("\tld.%s.v2.b64 {v0, v1}, [from+%d];\n\tst.%s.v2.b64 [to+%[2]d], {v0, v1};", fromSpace, at, toSpace)
		}
		line("\tbar.sync 0;")
	}
	global, address := "in", "[in]"
	if f.isStore() {
		global, address = "out", "[out]"
	}
	byRows, named := strings.HasPrefix(f.mnemonic[2:], "matrix"), strings.Contains(f.mnemonic, ".shared")
	if byRows || named {
		line("\t.shared .align 128 .b8 memory[%d];\n\tmov.u64 tile, memory;", tileSize)
		copyTile("shared", "tile", "global", global)
		address = "[tile]"
	}
	if byRows { // each thread names a row, and they are out of order
		line("\tmad.lo.u32 n, lane, 37, trial;\n\tand.b32 n, n, 255;\n\tmad.wide.u32 from, n, 16, tile;")
		if address = "[from]"; !named {
			line("\tcvta.shared.u64 from, from;")
		}
	}

	operands := append([]string{braces("d", 0, f.result.count)}, sources...)
	switch {
	case f.isLoad():
		operands = append(operands, address)
	case f.isStore():
		operands[0] = address
	case len(sources) == 1:
		operands = []string{"d0", "s0"}
	}
	if f.stride != 0 {
		operands = append(operands, fmt.Sprint(f.stride))
	}
	line("\t%s %s;", f.mnemonic, strings.Join(operands, ", "))

	if f.isStore() && (byRows || named) {
		copyTile("global", "out", "shared", "tile")
	}
	line("\tmad.wide.u32 to, lane, %d, out;", size)
	for i := range f.result.count {
		line("\tst.global.b%d [to+%d], d%d;", 8*size, 32*size*i, i)
	}
	line("}")
}

func braces(prefix string, first, count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint(prefix, first+i)
	}
	return "{" + strings.Join(names, ", ") + "}"
}
