package interp_test

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestRunsAreReproducible(t *testing.T) {
	// Blocks take very different times before each thread draws a ticket.
	source := kernel(`mul.lo.u32 %r0, %b, 7919; rem.u32 %r0, %r0, 300;
		work: sub.u32 %r0, %r0, 1; setp.gt.s32 %p0, %r0, 0; @%p0 bra work;
		atom.global.add.u32 %r0, [%x], 1; st.global.u32 [%yi], %r0;`)
	tickets := func(seed uint64, cores int) []uint32 {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		y := make([]uint32, 40*128)
		require.NoError(t, newRig(t, cudatest.Simulated(t, cudatest.Seed(seed)), source).run("k", shape(40, 128), []uint32{0}, y))
		return y
	}
	first := tickets(1, 1)
	for cores := 2; cores < 6; cores++ {
		require.Equal(t, first, tickets(1, cores))
	}
	assert.NotEqual(t, first, tickets(2, 1), "another seed gives another order")
}

func TestReportsAreReproducible(t *testing.T) {
	// Earlier blocks are slower.
	const delay = "sub.u32 %r0, 16, %b; mul.lo.u32 %r0, %r0, 200; work: sub.u32 %r0, %r0, 1; setp.gt.s32 %p0, %r0, 0; @%p0 bra work;"
	for _, body := range []string{"st.u32 [%y+4], 1;", "add.u32 %r0, %b, 1; st.u32 [%y], %r0;"} {
		reports := map[string]bool{}
		for cores := 1; cores <= 8; cores++ {
			restore := runtime.GOMAXPROCS(cores)
			dev := cudatest.Simulated(t)
			_ = newRig(t, dev, kernel(delay+body)).run("k", shape(16, 1), []uint32{0}, []uint32{0}) // the violation says it all
			runtime.GOMAXPROCS(restore)
			reports[fmt.Sprint(cudatest.SimulatorOf(dev).Violations())] = true
		}
		assert.Len(t, reports, 1)
		assert.NotContains(t, reports, "[]")
	}
}

func TestMemoryDoesNotFollowTheGrid(t *testing.T) {
	r := newRig(t, cudatest.Simulated(t), kernel("st.shared.u32 [%st], %i; bar.sync 0;"))
	allocated := func(blocks int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		require.NoError(t, r.run("k", shape(blocks, 1), uint64(0), uint64(0)))
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	assert.Less(t, allocated(50_000), allocated(500)+1<<20)
}

// TestRaceChecksOutlastTheirMemory touches more memory than the checks remember, and then races.
func TestRaceChecksOutlastTheirMemory(t *testing.T) {
	const pages, pageSize = 40 << 10, 1 << 10
	dev := cudatest.Simulated(t)
	r := newRig(t, dev, kernel(`mad.wide.u32 %d0, %i, 1024, %x; st.u32 [%d0], %i;
		setp.ge.u32 %p0, %b, 158; setp.eq.and.u32 %p0, %t, 0, %p0; @%p0 st.u32 [%y], %b;`))
	x := testutil.Must(alloc.Make[byte](r.stream, pages*pageSize, alloc.Uninitialized()))(t)
	defer x.Close()
	require.NoError(t, r.run("k", shape(pages/256, 256), x, []uint32{0}))
	assert.Regexp(t, `^\[kernel k, block \(159,0,0\).*race in global memory.*block \(158,0,0\)`, fmt.Sprint(cudatest.SimulatorOf(dev).Violations()))
}

func TestKernelAndHostSeeEachOther(t *testing.T) {
	dev := cudatest.Device(t)
	r := newRig(t, dev, kernel(`st.release.sys.u32 [%x], 1;
		wait: ld.acquire.sys.u32 %r0, [%x+4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra wait; st.u32 [%x+8], %r0;`))
	b := testutil.Must(alloc.New[uint32](dev, alloc.PinnedMemory, 3))(t)
	defer b.Close()
	words := testutil.Must(b.Host())(t)
	require.NoError(t, r.stream.Launch(testutil.Must(r.module.Kernel("k"))(t), shape(1, 1), b, b))
	for atomic.LoadUint32(&words[0]) == 0 {
		runtime.Gosched()
	}
	atomic.StoreUint32(&words[1], 42)
	require.NoError(t, r.stream.Wait(t.Context()))
	assert.EqualValues(t, 42, words[2])
}

// stringConstant declares a C string.
func stringConstant(name, text string) string {
	values := ""
	for _, b := range []byte(text) {
		values += fmt.Sprintf("%d, ", b)
	}
	return fmt.Sprintf(".global .b8 %s[%d] = {%s0};\n", name, len(text)+1, values)
}

func TestPrintf(t *testing.T) {
	float := func(v float64) string { return fmt.Sprintf("f64 0d%016X", math.Float64bits(v)) }
	for _, c := range []struct {
		format string
		args   []string // each a type and a value
		want   string
	}{
		{"plain 100%%\n", nil, "plain 100%\n"},
		{"%d|%5d|%-5d|%05d|%+d|%.3d|%.0d", []string{"s32 -1", "s32 2", "s32 3", "s32 -4", "s32 5", "s32 6", "s32 0"}, "-1|    2|3    |-0004|+5|006|"},
		{"%u|%#x|%X|%#o|%hhd|%c", []string{"s32 -1", "s32 255", "s32 255", "s32 8", "s32 255", "s32 65"}, "4294967295|0xff|FF|010|-1|A"},
		{"%d|%lld|%llu|%*d", []string{"s32 1", "s64 -9223372036854775808", "s64 -1", "s32 -3", "s32 7"}, "1|-9223372036854775808|18446744073709551615|7  "},
		{"%f|%.1e|%g|%g|%08.2f|%F|%a", []string{float(1.5), float(12345), float(1e6), float(0.1), float(-2), float(math.Inf(1)), float(3)},
			"1.500000|1.2e+04|1e+06|0.1|-0002.00|INF|0x1.8p+1"},
		{"%s|%5.2s|%s|%p", []string{"u64 %d1", "u64 %d1", "u64 0", "u64 16"}, "text|   te|(null)|0x10"},
	} {
		stores, offset := "", 0
		for _, arg := range c.args {
			typ, value, _ := strings.Cut(arg, " ")
			size := typeBits(typ) / 8
			offset = (offset + size - 1) / size * size
			stores += fmt.Sprintf("st.local.%s [args+%d], %s;\n", typ, offset, value)
			offset += size
		}
		var out strings.Builder
		y := []uint32{99}
		require.NoError(t, newRig(t, cudatest.Simulated(t, cudatest.KernelOutput(&out)), kernel(
			".extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 args);\n"+
				stringConstant("format", c.format)+stringConstant("text", "text")+"\n---\n"+
				".local .align 8 .b8 args[64]; cvta.global.u64 %d1, text;\n"+stores+`cvta.global.u64 %d0, format; cvta.local.u64 %d1, args;
			{ .param .b64 f; .param .b64 a; .param .b32 n; st.param.b64 [f], %d0; st.param.b64 [a], %d1;
			call (n), vprintf, (f, a); ld.param.b32 %r0, [n]; st.u32 [%y], %r0; }`)).run("k", shape(1, 1), uint64(0), y))
		assert.Equal(t, c.want, out.String())
		assert.Len(t, c.args, int(y[0]))
	}
}

func TestAssertAndTrapAreFaultsButNoViolations(t *testing.T) {
	err := newRig(t, cudatest.Simulated(t), kernel(
		".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);\n"+
			stringConstant("test", "i < n")+stringConstant("file", "sum.cu")+stringConstant("function", "sum")+`
---
		setp.lt.u32 %p0, %i, 37; @%p0 ret;
		cvta.global.u64 %d0, test; cvta.global.u64 %d1, file; cvta.global.u64 %d2, function; call __assertfail, (%d0, %d1, 12, %d2, 1);`,
	)).run("k", shape(2, 32), uint64(0), uint64(0))
	assert.ErrorIs(t, err, cu.ErrorAssert)
	assert.Regexp(t, "block \\(1,0,0\\), thread \\(5,0,0\\).*sum.cu:12: sum: assertion `i < n` failed", err)

	assert.ErrorIs(t, newRig(t, cudatest.Simulated(t), kernel("trap;")).run("k", shape(1, 1), uint64(0), uint64(0)), cu.ErrorLaunchFailed)
}
