package ptx

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const header = ".version 8.0\n.target sm_80\n.address_size 64\n"

func readFile(tb testing.TB, path string) string {
	tb.Helper()
	text, err := os.ReadFile(path)
	require.NoError(tb, err)
	return string(text)
}

func mustParse(tb testing.TB, text string) *Module {
	tb.Helper()
	m, err := Parse(text)
	require.NoError(tb, err)
	return m
}

// clearLines zeroes the line numbers, which printing changes.
func clearLines(m *Module) *Module {
	clearAll := func(lists ...[]*Variable) {
		for _, v := range slices.Concat(lists...) {
			v.Line = 0
		}
	}
	clearAll(slices.Collect(m.Variables()))
	for a := range m.Aliases() {
		a.Line = 0
	}
	for f := range m.Functions() {
		f.Line = 0
		clearAll(f.Params, f.Results)
		for s := range f.Body.All() {
			switch s := s.(type) {
			case *Instruction:
				s.Line = 0
			case *Label:
				s.Line = 0
			case *Variable:
				s.Line = 0
			case *Targets:
				s.Line = 0
			case *Prototype:
				s.Line = 0
				clearAll(s.Params, s.Results)
			}
		}
	}
	return m
}

// checkRoundTrip checks that printing keeps the tree, and that both readers find the same signatures.
func checkRoundTrip(t *testing.T, text string) {
	t.Helper()
	m := clearLines(mustParse(t, text))
	printed := m.String()
	again := clearLines(mustParse(t, printed))
	require.Equal(t, printed, again.String())
	if !strings.Contains(text, ".loc 0 0 0") { // which the printer takes for no location
		require.True(t, assert.ObjectsAreEqual(m, again), "the tree changed:\n%.5000s", printed)
	}

	for f := range m.Functions() {
		if f.Body != nil {
			f.Body = new(Block)
		}
	}
	require.Equal(t, slices.Collect(m.Functions()), slices.Collect(clearLines(ParseDeclarations(text)).Functions()))
}

// PURECUDA_PTX_CORPUS may name a folder of more PTX files.
func TestFilesRoundTrip(t *testing.T) {
	for _, root := range []string{"testdata", "../tilekernel", os.Getenv("PURECUDA_PTX_CORPUS")} {
		if root == "" {
			continue
		}
		require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if filepath.Ext(path) == ".ptx" {
				t.Run(filepath.Base(path), func(t *testing.T) {
					checkRoundTrip(t, readFile(t, path))
					_, err := Check(mustParse(t, readFile(t, path)))
					assert.NoError(t, err)
				})
			}
			return err
		}))
	}
}

func TestDeclarations(t *testing.T) {
	m := mustParse(t, readFile(t, "testdata/grammar.ptx"))
	assert.Equal(t, Version(81), m.Version)
	assert.Equal(t, "sm_90a", m.Target)
	assert.Equal(t, []string{"texmode_independent"}, m.TargetOptions)
	assert.Equal(t, 64, m.AddressSize)
	assert.Equal(t, []*File{{1, "a;{.cu", 17, 2}, {2, `c:\include\`, 0, 0}}, slices.Collect(m.Files()))

	sizes := map[string][2]int64{}
	for v := range m.Variables() {
		sizes[v.Name] = [2]int64{v.Size(), int64(v.Alignment())}
		assert.Equal(t, v.Name == "pair" || v.Name == "other", v.Managed(), v.Name)
	}
	assert.Equal(t, map[string][2]int64{
		"dynamic": {0, 16}, "$str": {3, 1}, "pair": {16, 8}, "other": {8, 8}, "counter": {4, 4},
		"pointers": {16, 8}, "bytes": {2, 1}, "grid": {8, 4}, "sampler": {8, 8}, "texture": {8, 8},
	}, sizes)

	functions := slices.Collect(m.Functions())
	kernel := functions[len(functions)-1]
	assert.Equal(t, 29, kernel.Line)
	assert.Equal(t, []*Variable{
		{Space: Param, Type: U64, Name: "p0", Pointer: &Pointer{Global, 16}, Line: 30},
		{Space: Param, Type: B8, Name: "p1", Align: 64, Dims: []int64{128}, Line: 31},
		{Space: Param, Type: U64, Name: "p2", Pointer: &Pointer{Align: 4}, Line: 32},
		{Space: Param, Type: F32, Name: "p3", Line: 33},
	}, kernel.Params)
	assert.Equal(t, []Directive{{"maxntid", []int{256, 1, 1}}, {"explicitcluster", nil}, {"reqnctapercluster", []int{2}}}, kernel.Directives)
}

func firstInstruction(t *testing.T, body string) *Instruction {
	t.Helper()
	m := mustParse(t, header+".entry k() {"+body+"}")
	return m.Decls[0].(*Function).Body.Statements[0].(*Instruction)
}

func TestInstruction(t *testing.T) {
	in := firstInstruction(t, ".loc 1 2 3\n.loc 2 9 1, function_name f+1, inlined_at 1 2 3\n@!%p ld.global.L2::128B.u32 %r, [a];")
	assert.Equal(t, &Instruction{
		Guard: Guard{"%p", true}, Opcode: "ld", Modifiers: []string{"global", "L2::128B", "u32"},
		Operands: []Operand{Name("%r"), Address{Base: "a"}}, Line: 6,
		Loc: Loc{Position{2, 9, 1}, "f+1", Position{1, 2, 3}},
	}, in)
	assert.Equal(t, "@!%p ld.global.L2::128B.u32 %r, [a];", in.String())
	assert.Equal(t, in.Modifiers, NewInstruction(in.Mnemonic()).Modifiers)
	assert.True(t, in.Has("global"))
	assert.False(t, in.Has("ld"))
}

func TestOperands(t *testing.T) {
	for text, want := range map[string]Operand{
		"%tid .x": Name("%tid.x"), "_": Name("_"), "!p": Not{"p"}, "-a.b0": Negated{"a.b0"},
		"p|q": Pair{Name("p"), Name("q")}, "{a, 1}": Vector{Name("a"), Int(1)},
		"[a+-4]": Address{Base: "a", Offset: -4}, "[4*4]": Address{Offset: 16},
		"[a].unified": Address{Base: "a", Unified: true},
		"[t, {x}]":    Address{Base: "t", Rest: []Operand{Vector{Name("x")}}},
		"a[i+1]":      Element{"a", "i", 1}, "a[2]": Element{"a", "", 2}, "a+8": Symbol{Name: "a", Offset: 8},

		"0x1e+1": Int(31), "017": Int(15), "0b101U": Int(5), "18446744073709551615": Int(-1), "WARP_SZ": Int(32),
		"1+2*3": Int(7), "(1+2)*3": Int(9), "7-2-1": Int(4), "-7/2": Int(-3), "-8/2U": Int(1<<63 - 4), "7 % 4": Int(3),
		"-8>>1": Int(-4), "~7>>62": Int(3), "(.s64)~7>>62": Int(-1), "(.u64)-1>0": Int(1), "-1>0": Int(0), "1<<4|1": Int(17),
		"6&3^1": Int(3), "1&&0||!0": Int(1), "0?1:2?3:4": Int(3), "1<=1==2>=3": Int(0), "1.0<2.0": Int(1), "1!=2": Int(1),
		"0f3F800000": NewFloat32(1), "0D3FF0000000000000": NewFloat64(1), ".5": NewFloat64(.5), "1e-1": NewFloat64(.1),
		"-0.0": Float64(1 << 63), "1.5*2.-1.0/4.0": NewFloat64(2.75), "0d7FF0000000000001": Float64(0x7FF0000000000001),
	} {
		assert.Equal(t, []Operand{want}, firstInstruction(t, "op "+text+";").Operands, text)
		assert.Equal(t, []Operand{want}, firstInstruction(t, "op "+Format(want)+";").Operands, "printed %s", text)
	}
}

func TestMistakes(t *testing.T) {
	deep := func(s string) string { return strings.Repeat(s, 100_000) }
	for _, c := range [][2]string{
		{".entry k() { ld.u32 a, [b-4]; }", "near '-'"},
		{".entry k() { ret }", "near '}'"},
		{".entry k() { ret;", "unexpected end"},
		{".entry k() .fast { ret; }", "near '.fast'"},
		{".entry k() .maxntid 1, 2, 3, 4 { ret; }", "at most 3"},
		{".entry k(.global .u32 a) { ret; }", "must be in .param or .reg"},
		{".entry k() { mov.f32 a, 0f3F80; }", "8 hexadecimal digits"},
		{".entry k() { mov.f32 a, -0f3F800000; }", "cannot be part of an expression"},
		{".entry k() { .reg .b32 r<2000000000>; }", "too large"},
		{"#define A 1", "near '#'"},
		{"/* open", "comment has no end"},
		{"// \u2013", "non-ASCII"},
		{".section .debug_info {", "unexpected end"},
		{".global .u33 x;", "expected a type"},
		{".global .align 3 .u32 x;", "power of two"},
		{".shared .u32 x = 1;", "cannot have an initial value"},
		{".global .u32 x = 08;", "expected an integer"},
		{".global .u32 x = 1/0;", "divides by zero"},
		{".global .f32 x = 1.0+1;", "mixes integer and floating-point"},
		{".global .u32 x = ~1.0;", "an integer is needed"},
		{".global .u64 x = 18446744073709551616;", "does not fit"},
		{".global .u8 x = 0xF0(y);", "does not select one byte"},
		{".global .u32 x[2][];", "only the first dimension"},
		{".global .u32 x[4294967296][4294967296];", "too large"},
		{".global .u8 x[][1099511627776] = {{1}, {2}};", "too large"},
		{".global .u32 x" + deep("[1]") + ";", "dimensions"},
		{".global .u32 x = " + deep("{"), "nested"},
		{".global .u32 x = " + deep("("), "nested"},
		{".global .u32 x = " + deep("-"), "nested"},
		{".global .u32 x = " + deep("1?1:"), "nested"},
		{".entry k() " + deep("{"), "nested"},
	} {
		_, err := Parse(header + c[0])
		var e *Error
		if assert.ErrorAs(t, err, &e, "%.60s", c[0]) {
			assert.Contains(t, e.Error(), c[1], "%.60s", c[0])
			assert.Equal(t, 4, e.Line, "%.60s", c[0])
		}
	}
	for _, text := range []string{"", ".target sm_80", ".version 8\n.target sm_80", ".version 8.0\n.target debug", ".version 8.0\n.target sm_80\n.address_size 48"} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, "expected", text)
	}
}

func TestParseDeclarationsSkipsWhatItCannotRead(t *testing.T) {
	m := ParseDeclarations(`.version 12.0 .target sm_500z .address_size 128
		.novelty 1, 2
		.visible .entry first(.param .f32 x) .newdirective 1, 2 .reqntid 64 { ??? "}" /* } */ { } // }
		}
		.global .f128 wide = {1, {2}};
		.entry unreadable(.param .f32 a, .param .f128 b) { .entry inner() }
		.global .attribute(.new, .managed) .u32 table[2] = {?, ?};
		.entry last { }`)
	var names []string
	for f := range m.Functions() {
		names = append(names, f.Name)
	}
	assert.Equal(t, []string{"first", "last"}, names)
	threads, _ := m.Decls[0].(*Function).Directive("reqntid")
	assert.Equal(t, []int{64}, threads)
	variables := slices.Collect(m.Variables())
	require.Len(t, variables, 1)
	assert.True(t, variables[0].Managed())
}

func TestData(t *testing.T) {
	data := func(decl string) ([]byte, []Relocation, error) {
		return mustParse(t, header+".global "+decl+";").Decls[0].(*Variable).Data()
	}
	for decl, want := range map[string]string{
		".u32 x":                           "",
		".s16 x[9] = {-2, 1}":              "\xFE\xFF\x01\x00",
		".u8 x[2][2] = {{1}, {3, 4}}":      "\x01\x03\x04",
		".v2 .u8 x[] = {{1, 2}, {3, 4}}":   "\x01\x02\x03\x04",
		".f32 x[2] = {1.0, 0f40000000}":    "\x00\x00\x80\x3F\x00\x00\x00\x40",
		".f64 x = 1.0":                     "\x00\x00\x00\x00\x00\x00\xF0\x3F",
		".u64 x = generic(y)+2":            "\x02\x11\x00\x00\x00\x00\x00\x00",
		".u8 x[] = {7, 0xFF00(y+256), 9}":  "\x07\x12\x09",
		".u32 x[] = {y, 0xFF00(0xABCDEF)}": "\x00\x11\x00\x00\xCD\x00\x00\x00",
	} {
		got, relocations, err := data(decl)
		require.NoError(t, err, decl)
		for _, r := range relocations {
			r.Apply(got, 0x1100)
		}
		assert.Equal(t, want, string(got), decl)
	}
	for _, decl := range []string{".u32 x = {1}", ".u32 x[2] = 1", ".u32 x[1] = {1, 2}", ".v2 .u32 x = {1}", ".f32 x = 1", ".u32 x = 1.0", ".f64 x = y"} {
		_, _, err := data(decl)
		assert.ErrorAs(t, err, new(*Error), decl)
	}
}

func TestFileNamesArePrintedAsASCII(t *testing.T) {
	m := &Module{Version: 80, Target: "sm_80", Decls: []Decl{&File{Index: 1, Name: `é".go`}}}
	assert.Equal(t, "%C3%A9%22.go", mustParse(t, m.String()).Decls[0].(*File).Name)
}

func FuzzParse(f *testing.F) {
	text := readFile(f, "testdata/grammar.ptx")
	f.Add(text)
	for line := range strings.Lines(text) {
		f.Add(header + line)
		f.Add(header + ".entry k() {\n" + line + "}")
	}
	f.Fuzz(func(t *testing.T, text string) {
		ParseDeclarations(text)
		m, err := Parse(text)
		if err != nil {
			require.ErrorAs(t, err, new(*Error))
			return
		}
		for v := range m.Variables() {
			if data, _, err := v.Data(); err == nil {
				require.LessOrEqual(t, int64(len(data)), v.Size())
			}
		}
		checkRoundTrip(t, text)
		if checked, err := Check(m); err == nil {
			for f := range m.Functions() {
				require.GreaterOrEqual(t, checked.SharedLayout(f).Size, int64(0))
			}
		}
	})
}

func BenchmarkParse(b *testing.B) {
	text := readFile(b, "testdata/grammar.ptx")
	start, end := strings.Index(text, "\t@!%p1"), strings.Index(text, "table:")
	text = text[:start] + strings.Repeat(text[start:end], 1000) + text[end:]
	for name, parse := range map[string]func(){
		"all":          func() { mustParse(b, text) },
		"declarations": func() { ParseDeclarations(text) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				parse()
			}
		})
	}
}
