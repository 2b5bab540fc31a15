package compiler

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"

	"github.com/purecuda/purecuda/internal/compiler/frontend"
	"github.com/purecuda/purecuda/internal/ptx"
	"github.com/purecuda/purecuda/internal/testutil"
)

var kernels struct {
	pkg     *packages.Package
	program *frontend.Program
}

// loadKernels loads testdata/kernels, once for all the tests.
func loadKernels(t *testing.T) *packages.Package {
	if kernels.pkg == nil {
		kernels.pkg = load(t, "testdata/kernels", nil)
		kernels.program = frontend.NewProgram(kernels.pkg)
	}
	return kernels.pkg
}

// compileKernel compiles a function of testdata/kernels.
func compileKernel(t *testing.T, name string, block ...int) (*Result, error) {
	k := kernelNamed(loadKernels(t), name)
	copy(k.Block[:], block)
	result, err := compileOne(kernels.program, k)
	if err == nil {
		assemble(t, result.Modules[0])
	}
	return result, err
}

func TestRefusals(t *testing.T) {
	needGo(t)
	source := string(testutil.Must(os.ReadFile("testdata/kernels/refused.go"))(t))
	for _, match := range regexp.MustCompile(`func (refuse\w+)`).FindAllStringSubmatch(source, -1) {
		t.Run(match[1], func(t *testing.T) {
			_, err := compileKernel(t, match[1])
			var refusal *Error
			require.ErrorAs(t, err, &refusal)
			at := refusal.Pos.User()
			require.Equal(t, "refused.go", at.File, "%v", err)
			_, want, found := strings.Cut(strings.Split(source, "\n")[at.Line-1], "// want ")
			require.True(t, found, "it names the wrong line: %v", err)
			assert.Contains(t, refusal.Problem, want)
			assert.NotEmpty(t, refusal.Remedy)
			assert.Regexp(t, `(in|called by) `+match[1]+` at refused.go:\d+\n\tinstead: `, err.Error())
		})
	}
}

func TestRefusalShowsCallChain(t *testing.T) {
	_, err := compileKernel(t, "refuseRecursion")
	assert.Regexp(t, `^refused.go:\d+:23: a kernel cannot use recursion, and even calls itself
	in odd at refused.go:\d+
	called by even at refused.go:\d+
	called by refuseRecursion at refused.go:\d+
	instead: write a loop, with an array for a stack if it needs one$`, err.Error())
}

// instructions returns the text of an entry's instructions, each with its Go line.
func instructions(t *testing.T, module Module, name string) string {
	var text strings.Builder
	for fn := range testutil.Must(ptx.Parse(string(module.PTX)))(t).Functions() {
		for s := range fn.Body.All() {
			if in, ok := s.(*ptx.Instruction); ok && fn.Name == name {
				fmt.Fprintf(&text, "%d: %v\n", in.Loc.Line, in)
			}
		}
	}
	require.NotEmpty(t, text.String())
	return text.String()
}

func TestEmittedCode(t *testing.T) {
	for _, c := range []struct {
		kernel     string
		block      []int
		general    bool // look at the general entry, and not the fast one
		has, lacks string
	}{
		{kernel: "scale", has: `12: ld.global.f32`, lacks: `panic|setp\S+64`},
		{kernel: "scale", general: true, has: `setp\S+64`, lacks: `panic`},
		{kernel: "loops", has: `\+12\]`, lacks: `panic|local`},
		{kernel: "loops", general: true, has: `\+12\]`, lacks: `panic|local`},
		{kernel: "smallArrays", has: `st.global`, lacks: `local|\$block`},
		{kernel: "sharedTile", has: `panic`, lacks: `cvta`},
		{kernel: "sharedTile", block: []int{16, 16}, has: `ld.shared`, lacks: `panic|64`},
		{kernel: "points", has: `(?s)ld.global.v4.*st.global.v4`, lacks: `global.f32`},
		{kernel: "points", general: true, has: `global.f32`, lacks: `\.v[24]`},
		{kernel: "divisions", has: `mul.hi.u32`, lacks: `div|rem`},
		{kernel: "fusing", has: `(?s)fma.rn.f32.*mul.rn.f64.*add.rn.f64`, lacks: `fma.rn.f64`},
		{kernel: "halfBits", has: `(?s)15360.*16384.*16896.*17408.*17664.*cvt.f32.f16.*cvt.rn.f16.f32`, lacks: `cvt.rn.f32.u`},
		{kernel: "histogram", has: `red.relaxed`, lacks: `fence`},
		{kernel: "lock", has: `(?s)fence.sc.gpu.*atom.acquire.*fence.sc.gpu.*st.relaxed`, lacks: `red\.`},
	} {
		t.Run(c.kernel, func(t *testing.T) {
			module := testutil.Must(compileKernel(t, c.kernel, c.block...))(t).Modules[0]
			name := module.Entries[0].FastName
			if c.general {
				name = module.Entries[0].Name
			}
			text := instructions(t, module, name)
			assert.Regexp(t, c.has, text)
			assert.NotRegexp(t, c.lacks, text)
		})
	}
}

func TestModules(t *testing.T) {
	compileAll := func(pkg *packages.Package) *Result {
		var list []Kernel
		for _, name := range strings.Fields("needsAmpere scale loops smallArrays barriers spaces prints größe A7") {
			list = append(list, kernelNamed(pkg, name))
		}
		return testutil.Must(Compile(pkg, list))(t)
	}
	first, second := compileAll(loadKernels(t)), compileAll(load(t, "testdata/kernels", nil))
	require.Len(t, first.Modules, 2)
	for i, capability := range []int{70, 80} {
		module := first.Modules[i]
		assert.Equal(t, capability, module.Capability)
		assert.Contains(t, string(module.PTX), fmt.Sprintf(".version 8.0\n.target sm_%d\n", capability))
		assert.Equal(t, string(module.PTX), string(second.Modules[i].PTX), "the output is not reproducible")
		assert.NotContains(t, string(module.PTX), testutil.Must(os.Getwd())(t))
		assemble(t, module)
	}
	assert.Equal(t, first.Sites, second.Sites)
	assert.Equal(t, "needsAmpere", first.Modules[1].Entries[0].Name)
	assert.Contains(t, string(first.Modules[0].PTX), `.file 1 "kernels.go"`)

	var kinds []ParamKind
	for _, p := range first.Modules[0].Entries[0].Params {
		kinds = append(kinds, p.Kind)
	}
	assert.Equal(t, []ParamKind{SliceData, SliceLen, Value, PanicRecord, PanicTag}, kinds)
}
