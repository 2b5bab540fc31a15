package conformance

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/codeimage/sample"
	"github.com/purecuda/purecuda/internal/testutil"
)

const ptxHeader = ".version 7.0\n.target sm_50\n.address_size 64\n"

func TestWhichPTXLoads(t *testing.T) {
	const kernel = ".visible .entry k() { ret; }\n"
	body := func(s string) string { return ptxHeader + ".visible .entry k() {\n" + s + "\nret; }\n" }
	both(t, func(g *gpu) {
		for what, c := range map[string]struct {
			text string
			want cu.Result
		}{
			"virtual target":        {".version 7.0\n.target compute_50\n.address_size 64\n" + kernel, cu.Success},
			"no address size":       {".version 7.0\n.target sm_50\n" + kernel, cu.Success},
			"header on one line":    {".version 7.0 .target sm_50 .address_size 64 " + kernel, cu.Success},
			"comments first":        {"\r\n/* a */ // b\r\n" + ptxHeader + kernel, cu.Success},
			"line markers":          {ptxHeader + "#line 5 \"k.cu\"\n# 6 \"k.cu\" 1\n" + kernel, cu.Success},
			"line marker first":     {"# 1 \"k.ptx\"\n" + ptxHeader + kernel, cu.ErrorInvalidImage},
			"no kernel":             {ptxHeader, cu.Success},
			"unused extern":         {ptxHeader + ".extern .func f();\n" + kernel, cu.Success},
			"extern variable":       {ptxHeader + ".extern .global .u32 x;\n.entry k() { st.global.u32 [x], 1; }", cu.Success},
			"over 48 KiB shared":    {body(".shared .b8 s[49153]; st.shared.u8 [s], 1;"), cu.Success},
			"macro":                 {ptxHeader + "#define A 1\n" + kernel, cu.ErrorInvalidPtx},
			"dash in a comment":     {ptxHeader + "// a \u2013 b\n" + kernel, cu.ErrorInvalidPtx},
			"dash before .version":  {"// a \u2013 b\n" + ptxHeader + kernel, cu.ErrorInvalidPtx},
			"byte-order mark":       {"\uFEFF" + ptxHeader + kernel, cu.ErrorInvalidImage},
			"32-bit addresses":      {".version 7.0\n.target sm_50\n.address_size 32\n" + kernel, cu.ErrorInvalidPtx},
			"target after version":  {".version 3.0\n.target sm_50\n.address_size 64\n" + kernel, cu.ErrorInvalidPtx},
			"unresolved function":   {ptxHeader + ".extern .func f();\n.entry k() { call f; }", cu.ErrorInvalidPtx},
			"function with no body": {ptxHeader + ".func f();\n" + kernel, cu.ErrorInvalidPtx},
			"kernel twice":          {ptxHeader + kernel + kernel, cu.ErrorInvalidPtx},
			"undeclared register":   {body("mov.u32 %r1, 0;"), cu.ErrorInvalidPtx},
			"undeclared label":      {body("bra nowhere;"), cu.ErrorInvalidPtx},
			"too much shared":       {body(".shared .b8 s[1048576]; st.shared.u8 [s], 1;"), cu.ErrorInvalidPtx},
			"too much constant":     {ptxHeader + ".const .b8 c[65537];\n" + kernel, cu.ErrorInvalidPtx},
			"long initializer":      {ptxHeader + ".global .u32 x[1] = {1, 2};\n" + kernel, cu.ErrorInvalidPtx},
		} {
			if strings.Contains(c.text, "49153") && g.attribute(cu.DeviceAttributeMaxSharedMemoryPerBlockOptin) < 49153 {
				continue
			}
			m, log, err := g.ModuleLoadData(g.c, []byte(c.text+"\x00"))
			g.is(c.want, err, what, ": ", log)
			if err == nil {
				g.ok(g.ModuleUnload(g.c, m))
			}
		}
	})
}

func TestStaticSharedMemory(t *testing.T) {
	const a, b = ".shared .b8 a[3];", ".shared .align 8 .b8 b[8];"
	const useA, useB = "st.volatile.shared.u8 [a], 1;", "st.volatile.shared.u8 [b], 1;"
	both(t, func(g *gpu) {
		for text, want := range map[string]int{
			a + ".shared .b8 unused[100]; .entry k() {" + b + useA + useB + "}":    16,
			".func f() {" + a + useA + "} .entry k() {" + b + useB + "call f; }":   16,
			".entry other() {" + b + useB + "} .entry k() {" + a + useA + "}":      3,
			".extern .shared .align 128 .b8 d[]; .entry k() {" + a + useA + "}":    128,
			".entry k() { {" + a + useA + "} {" + a + useA + "} " + b + useB + "}": 16,
		} {
			k := testutil.Must(g.ModuleGetFunction(g.c, g.module(ptxHeader+text), "k"))(g.t)
			assert.Equal(g.t, want, testutil.Must(g.FuncGetAttribute(g.c, k, cu.FuncAttributeSharedSizeBytes))(g.t), text)
		}
	})
}

func TestInitialValues(t *testing.T) {
	both(t, func(g *gpu) {
		m := g.module(ptxHeader + `
			.visible .global .u8 rows[2][2] = {{1}, {2*2, 0b101}};
			.visible .global .u64 pointer = generic(rows)+2;
			.visible .global .attribute(.managed) .u32 shared = 7;`)
		variable := func(name string) (cu.DevicePtr, []byte) {
			p, size, err := g.ModuleGetGlobal(g.c, m, name)
			g.ok(err)
			return p, g.read(p, size)
		}
		rows, data := variable("rows")
		assert.Equal(g.t, []byte{1, 4, 5, 0}, data, "a short row is not padded")
		_, data = variable("pointer")
		assert.Equal(g.t, uint64(rows)+2, binary.LittleEndian.Uint64(data))

		managed, data := variable("shared")
		assert.Equal(g.t, []byte{7, 0, 0, 0}, data)
		assert.True(g.t, testutil.Must(g.PointerGetAttributes(g.c, uintptr(managed)))(g.t).Managed)
		assert.False(g.t, testutil.Must(g.PointerGetAttributes(g.c, uintptr(rows)))(g.t).Managed)
	})
}

func TestBinaryImages(t *testing.T) {
	both(t, func(g *gpu) {
		if g.attribute(cu.DeviceAttributeComputeCapabilityMajor) != 9 {
			g.t.Skip("the images are for compute capability 9.0")
		}
		_, _, err := g.ModuleLoadData(g.c, append(sample.File("others.fatbin"), 0))
		g.is(cu.ErrorNoBinaryForGpu, err, "a fatbin for other GPUs")
		unlinked := g.module(string(sample.File("caller.cubin")))
		g.is(cu.ErrorNotFound, testutil.ErrOf(g.ModuleGetFunction(g.c, unlinked, "caller")), "a cubin that needs linking")
		g.ok(testutil.ErrOf(g.ModuleGetFunction(g.c, g.module(string(sample.File("lz4.fatbin"))), "put")))
	})
}

func TestLink(t *testing.T) {
	both(t, func(g *gpu) {
		link := func(texts ...string) ([]byte, string, error) {
			var inputs []calls.LinkInput
			for _, text := range texts {
				inputs = append(inputs, calls.LinkInput{Name: "input", Type: cu.JitInputPtx, Data: []byte(text + "\x00")})
			}
			return g.LinkComplete(g.c, inputs)
		}
		caller, callee := string(sample.File("caller.ptx")), string(sample.File("callee.ptx"))
		image, _, err := link(caller, callee, ptxHeader+".weak .global .u32 base = 1;")
		g.ok(err)
		p, size, err := g.ModuleGetGlobal(g.c, g.module(string(image)), "base")
		g.ok(err)
		assert.Equal(g.t, []byte{12, 0, 0, 0}, g.read(p, size))

		for _, c := range []struct {
			texts []string
			want  cu.Result
			log   string
		}{
			{[]string{caller, ptxHeader + ".visible .global .u32 base;"}, cu.ErrorInvalidSource, "'triple'"},
			{[]string{caller, callee, callee}, cu.ErrorInvalidSource, "'base'"},
			{[]string{caller, ptxHeader + ".visible .global .u32 base; .visible .func triple() { ret; }"}, cu.ErrorInvalidSource, "'triple'"},
			{[]string{caller, ptxHeader + "junk"}, cu.ErrorInvalidPtx, "junk"},
		} {
			_, log, err := link(c.texts...)
			if codeOf(err) != cu.ErrorUnknown { // which the same driver gives in some processes
				g.is(c.want, err, log)
			}
			assert.Contains(g.t, log, c.log)
		}
	})
}
