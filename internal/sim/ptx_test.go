package sim

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// compiled has the forms that compilers write and the conformance suite's PTX lacks.
const compiled = `//
// .entry commented()
/* .entry hidden() { */
.version 8.0
.target sm_90a, debug
.address_size 64
.file 1 "a;{.cu", 1, 2
.extern .func (.param .b32 r) vprintf (.param .b64 f, .param .b64 a);
.extern .shared .align 16 .b8 dynamic[];
.global .align 1 .b8 $str[] = {104, 105, 0};
.global .attribute(.managed) .align 8 .f64 pair[2] = {1.5, -2.0}, other;
.global .align 8 .u64 pointer = generic($str);
.global .v2 .u16 grid[2][2] = {{1, 2}, {3, 4}};
.func (.param .b32 r) helper(.param .b32 x) { ret; }

.visible .entry _Z1kPf(
	.param .u64 .ptr .global .align 16 p0,
	.param .align 64 .b8 p1[128],
	.param .u64.ptr.align 4 p2
)
.maxntid 256, 1, 1
.minnctapersm 2
.explicitcluster
.reqnctapercluster 2, 1, 1
{
	.local .align 8 .b8 depot[8];
	.shared .align 2 .b8 a[6];
	.shared .align 8 .u64 b;
	.loc 1 2 3
$L__BB0_1:
	.pragma "nounroll";
	@!%p1 bra $L__BB0_1;
	ld.global.L1::no_allocate.v2.u32 {%r1, %r2}, [%rd1];
	{ // a call
	.param .b64 param0;
	proto : .callprototype ()_ (.param .b64 _);
	call.uni (r), helper, (param0);
	}
	ret;
}
.section .debug_str { .b8 1, 2 }
`

func TestCompilerOutputIsRead(t *testing.T) {
	m, err := tokenize(compiled).module()
	require.NoError(t, err)
	assert.Equal(t, &ptx{
		version: 80, target: "sm_90a",
		entries: map[string]*entry{"_Z1kPf": {
			params: []variable{{"p0", 8, 8, nil}, {"p1", 128, 64, nil}, {"p2", 8, 8, nil}},
			shared: 16, maxThreads: 256, cluster: [3]uint32{2, 1, 1},
		}},
		globals: []variable{
			{"$str", 3, 1, []byte("hi\x00")},
			{"pair", 16, 8, []byte{0, 0, 0, 0, 0, 0, 0xF8, 0x3F, 0, 0, 0, 0, 0, 0, 0, 0xC0}},
			{"other", 8, 8, nil},
			{"pointer", 8, 8, make([]byte, 8)},
			{"grid", 16, 4, []byte{1, 0, 2, 0, 3, 0, 4, 0}},
		},
	}, m)
}

func TestInstructionsAreSorted(t *testing.T) { assert.True(t, slices.IsSorted(instructions)) }

func TestNewestPTX(t *testing.T) {
	for driver, want := range map[int]int{12000: 80, 12040: 84, 12050: 85, 12060: 85, 12080: 87, 12090: 88, 13000: 90, 13020: 92} {
		assert.Equal(t, want, newestPTX(driver), "driver %d", driver)
	}
}

func FuzzPTX(f *testing.F) {
	for n := 0; n <= len(compiled); n += 7 {
		f.Add(compiled[:n])
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := tokenize(text).module()
		if err != nil {
			return
		}
		for _, v := range m.globals {
			assert.GreaterOrEqual(t, v.size, len(v.initial))
			assert.Positive(t, v.align)
		}
	})
}
