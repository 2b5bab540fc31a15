package ptx

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mustCheck(t *testing.T, text string) *Checked {
	t.Helper()
	c, err := Check(mustParse(t, text))
	require.NoError(t, err, text)
	return c
}

func TestOpcodesAreSorted(t *testing.T) { assert.True(t, slices.IsSorted(opcodes)) }

func TestCheckRefuses(t *testing.T) {
	body := func(s string) string { return header + ".entry k(.param .u64 p) { .reg .b32 r<4>, x; " + s + " }" }
	for text, want := range map[string]string{
		".version 7.9 .target sm_80":                            "unsupported .version 7.9",
		".version 7.0 .target sm_90":                            "needs .version 7.8",
		".version 8.6 .target sm_100f":                          "needs .version 8.8",
		".version 8.0 .target sm_91":                            "'sm_91'",
		".version 8.0 .target sm_80a":                           "'sm_80a'",
		".version 8.0 .target sm_80, fast":                      "'fast'",
		header + ".global .u32 x; .const .u32 x;":               "duplicate definition of 'x'",
		header + ".global .u32 x; .func x() {}":                 "duplicate definition of 'x'",
		header + ".entry k() {} .entry k() {}":                  "duplicate definition of 'k'",
		header + ".entry k() { call f; } .func f() {}":          "unknown symbol 'f'",
		header + ".global .u64 x = x;":                          "unknown symbol 'x'",
		header + ".global .u32 x[1] = {1, 2};":                  "2 elements",
		header + ".global .u32 x[];":                            "no size",
		header + ".global .pred x;":                             "must be in .reg",
		header + ".local .u32 x;":                               "outside a function",
		header + ".extern .func f() {}":                         "has a body",
		header + ".func f() {} .alias g, f;":                    ".alias",
		header + ".entry k(.reg .u32 a) {}":                     "must be in .param",
		header + ".entry k(.param .b8 a[4353]) {}":              "limit in PTX 8.0 is 4352",
		header + ".entry k() .maxntid 1 .reqntid 1 {}":          "both",
		header + ".entry k() .maxntid 0 {}":                     "no threads",
		body("frobnicate;"):                                     "'frobnicate'",
		body("mov.b32 r4, 0;"):                                  "unknown symbol 'r4'",
		body("mov.b32 r, 0;"):                                   "unknown symbol 'r'",
		body("@q ret;"):                                         "unknown symbol 'q'",
		body("mov.b32 x, %envreg32;"):                           "unknown symbol '%envreg32'",
		body("ld.v2.u32 {x, y}, [p];"):                          "unknown symbol 'y'",
		body("{ l: ret; } bra l;"):                              "unknown symbol 'l'",
		body("mov.b32 y, 0; .reg .b32 y;"):                      "unknown symbol 'y'",
		body("l: l: ret;"):                                      "duplicate definition of 'l'",
		body(".reg .b32 r1;"):                                   "duplicate definition of 'r1'",
		body(".reg .b32 p;"):                                    "duplicate definition of 'p'",
		body(".reg .b32 a[2];"):                                 "cannot be in .reg",
		body("") + ".entry other() { ld.param.u64 _, [p+8]; } ": "unknown symbol 'p'",
	} {
		_, err := Check(mustParse(t, text))
		assert.ErrorContains(t, err, want, text)
	}
	mustCheck(t, body("{ .reg .b32 r<2>, x; mov.b32 r3, %clock64; bra l; } l: mov.b64 _, %pm7_64;"))
}

func TestUnresolved(t *testing.T) {
	c := mustCheck(t, header+`
		.extern .func unused(); .extern .func called(); .extern .func vprintf(); .extern .func stored();
		.func promised(); .func later(); .func other(); .extern .global .u32 variable;
		.global .u64 table = stored;
		.func later() { call called; call vprintf; }
		.alias other, later;`)
	assert.Equal(t, []string{"called", "stored", "promised"}, c.Unresolved())
	assert.NotNil(t, c.Function("later").Body)
	assert.Same(t, c.Function("later"), c.Function("other"))
	assert.Nil(t, c.Function("table"))
	assert.Equal(t, uint64(0x20), c.FunctionAddress("called"))
	assert.Zero(t, c.FunctionAddress("table"))
}

// The sizes are those that "ptxas -v" prints.
func TestSharedLayout(t *testing.T) {
	const a, b = ".shared .b8 a[3];", ".shared .align 8 .b8 b[8];"
	const useA, useB, useD = "st.u8 [a], 1;", "st.u8 [b], 1;", "st.u8 [d], 1;"
	for text, want := range map[string]map[string]int64{
		a + ".shared .b8 no[100]; .entry k() {" + b + ".shared .b8 c[51];" + useA + "}":   {"a": 0, "b": 8, "c": 16, "": 67},
		".func f() {" + a + "} .func g() {" + a + "} .entry k() {" + b + "call f; }":      {"a": 0, "b": 8, "": 16},
		a + b + ".entry k() {" + useB + useA + "}":                                        {"a": 0, "b": 8, "": 16},
		".extern .shared .b8 d[]; .entry k() {" + a + useD + "}":                          {"a": 0, "d": 16, "": 16},
		".extern .shared .align 128 .b8 d[]; .entry k() {" + a + "}":                      {"a": 0, "": 128},
		".extern .shared .b8 d[]; .entry k() {" + useD + "}":                              {"d": 0, "": 0},
		a + ".func f() {" + useA + "} .global .u64 t = f; .entry k() { ld.u64 _, [t]; } ": {"a": 0, "": 3},
	} {
		c := mustCheck(t, header+text)
		layout := c.SharedLayout(c.Function("k"))
		got := map[string]int64{"": layout.Size}
		for v, offset := range layout.Offsets {
			got[v.Name] = offset
		}
		assert.Equal(t, want, got, text)
	}
}

func TestCompilesFor(t *testing.T) {
	for target, want := range map[string][]int{
		"compute_90": {90, 100, 103, 120}, "sm_90a": {90}, "sm_100f": {100, 103},
	} {
		arch, ok := ParseArch(target)
		require.True(t, ok)
		assert.Equal(t, want, slices.DeleteFunc([]int{80, 90, 100, 103, 120}, func(gpu int) bool { return !arch.CompilesFor(gpu) }))
	}
}
