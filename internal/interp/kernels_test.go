package interp_test

import (
	"math/bits"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

// correct is a kernel with no mistake. Its x starts as 0, 1, 2 and so on, and its y as zeros.
type correct struct {
	name   string
	config driver.LaunchConfig
	body   string
	want   []uint32 // y at the end
}

func with(config driver.LaunchConfig, change func(*driver.LaunchConfig)) driver.LaunchConfig {
	change(&config)
	return config
}

func cooperative(c *driver.LaunchConfig) { c.Cooperative = true }
func inPairs(c *driver.LaunchConfig)     { c.Cluster.X = 2 }
func withShared(c *driver.LaunchConfig)  { c.SharedMemory = 1024 }

func identity(i uint32) uint32 { return i }

func constant(n int, value uint32) []uint32 { return table(n, func(uint32) uint32 { return value }) }

// check runs the kernels on a GPU if there is one, and interpreted with and without the race checks.
func check(t *testing.T, kernels []correct) {
	for _, k := range kernels {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			for _, dev := range []*driver.Device{
				cudatest.Device(t), cudatest.Simulated(t, cudatest.Seed(7)), cudatest.Simulated(t, cudatest.NoRaceChecks()),
			} {
				y := make([]uint32, len(k.want))
				require.NoError(t, newRig(t, dev, kernel(k.body)).run("k", k.config, table(4096, identity), y))
				assert.Equal(t, k.want, y, "simulated: %v", dev.Simulated())
			}
		})
	}
}

func TestControlFlow(t *testing.T) { check(t, controlFlow) }

var controlFlow = []correct{
	{"loops of different lengths", shape(2, 50), `
		mov.u32 %r0, 0; mov.u32 %r1, 0;
	more:	setp.ge.u32 %p0, %r1, %i; @%p0 bra done;
		and.b32 %r2, %r1, 1; setp.eq.u32 %p1, %r2, 0; @%p1 bra even;
		add.u32 %r0, %r0, 3; bra next;
	even:	add.u32 %r0, %r0, 1;
	next:	add.u32 %r1, %r1, 1; bra more;
	done:	st.global.u32 [%yi], %r0;`,
		table(100, func(i uint32) uint32 { return i/2*3 + (i+1)/2 })},
	{"a table of branches", shape(1, 32), `
		rem.u32 %r0, %t, 3;
	cases:	.branchtargets a, b, c;
		brx.idx %r0, cases;
	a:	st.u32 [%yi], 10; ret;
	b:	st.u32 [%yi], 11; exit;
	c:	st.u32 [%yi], 12;`,
		table(32, func(i uint32) uint32 { return 10 + i%3 })},
	{"names in inner blocks", shape(1, 1), `
		mov.u32 %r0, 1;
		{ .reg .b32 %r<2>; mov.u32 %r0, 2; bra skip; trap; skip: st.u32 [%y], %r0; }
		{ bra skip; trap; skip: st.u32 [%y+4], %r0; }`,
		[]uint32{2, 1}},
	{"recursion", shape(1, 12), `
		.func (.param .b32 r) fib(.param .b32 n) {
			.reg .b32 n0, a, b; .reg .pred small; .local .b32 saved;
			ld.param.b32 n0, [n]; st.local.b32 [saved], n0; st.param.b32 [r], n0;
			setp.lt.u32 small, n0, 2; @small ret;
			sub.u32 a, n0, 1;
			{ .param .b32 in; .param .b32 out; st.param.b32 [in], a; call (out), fib, (in); ld.param.b32 a, [out]; }
			ld.local.b32 b, [saved]; sub.u32 b, b, 2;
			{ .param .b32 in; .param .b32 out; st.param.b32 [in], b; call (out), fib, (in); ld.param.b32 b, [out]; }
			add.u32 a, a, b; st.param.b32 [r], a; ret;
		}
---
		{ .param .b32 in; .param .b32 out; st.param.b32 [in], %t; call (out), fib, (in); ld.param.b32 %r0, [out]; }
		st.u32 [%yi], %r0;`,
		[]uint32{0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89}},
	{"indirect calls", shape(1, 8), `
		.func (.param .b32 r) twice(.param .b32 n) { .reg .b32 v; ld.param.b32 v, [n]; add.u32 v, v, v; st.param.b32 [r], v; ret; }
		.func (.param .b32 r) square(.param .b32 n) { .reg .b32 v; ld.param.b32 v, [n]; mul.lo.u32 v, v, v; st.param.b32 [r], v; ret; }
		.global .u64 methods[1] = {twice};
---
		ld.global.u64 %d0, [methods]; and.b32 %r0, %t, 1; setp.eq.u32 %p0, %r0, 1; @%p0 mov.u64 %d0, square;
		{ .param .b32 in; .param .b32 out; st.param.b32 [in], %t;
		method: .callprototype (.param .b32 _) _ (.param .b32 _);
		call (out), %d0, (in), method; ld.param.b32 %r0, [out]; }
		st.u32 [%yi], %r0;`,
		[]uint32{0, 1, 4, 9, 8, 25, 12, 49}},
	{"a struct by value, and a pointer to the caller's local memory", shape(1, 2), `
		.func add(.param .align 8 .b8 job[16]) {
			.reg .b64 p; .reg .b32 v, w;
			ld.param.b64 p, [job]; ld.param.b32 v, [job+12]; ld.u32 w, [p+4]; add.u32 w, w, v; st.u32 [p+4], w; ret;
		}
---
		.local .align 4 .b32 own[2];
		st.local.u32 [own+4], %t; cvta.local.u64 %d0, own;
		{ .param .align 8 .b8 job[16]; st.param.b64 [job], %d0; st.param.b32 [job+12], 40; call add, (job); }
		ld.local.u32 %r0, [own+4]; st.u32 [%yi], %r0;`,
		[]uint32{40, 41}},
}

const heap = ".extern .func (.param .b64 p) malloc(.param .b64 n);\n.extern .func free(.param .b64 p);\n---\n"

func TestStateSpaces(t *testing.T) { check(t, stateSpaces) }

var stateSpaces = []correct{
	{"initialised variables", shape(1, 1), `
		.global .u32 g[3] = {5, 6}; .const .u32 c[2] = {7, 8};
		.global .u64 links[3] = {generic(g)+4, generic(c), c+4};
---
		ld.global.u64 %d0, [links]; ld.u32 %r0, [%d0]; ld.global.u32 %r1, [g+8];
		ld.global.u64 %d0, [links+8]; ld.u32 %r2, [%d0];
		ld.global.u64 %d0, [links+16]; ld.const.u32 %r3, [%d0];
		st.v4.u32 [%y], {%r0, %r1, %r2, %r3};
		mov.u64 %d0, c; cvta.const.u64 %d0, %d0; ld.u32 %r0, [%d0+4]; cvta.to.const.u64 %d0, %d0; ld.const.u32 %r1, [%d0];
		st.v2.u32 [%y+16], {%r0, %r1};`,
		[]uint32{6, 0, 7, 8, 8, 7}},
	{"one generic load from three spaces", shape(1, 3), `
		.local .b32 own;
		st.local.u32 [own], 70; st.shared.u32 [%st], 80;
		add.u64 %d0, %x, 360; setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p1, %t, 1;
		@%p0 cvta.local.u64 %d0, own; cvt.u64.u32 %d1, %st; @%p1 cvta.shared.u64 %d0, %d1;
		ld.u32 %r0, [%d0];
		isspacep.local %p0, %d0; isspacep.shared %p1, %d0; isspacep.global %p2, %d0;
		@%p0 add.u32 %r0, %r0, 1; @%p1 add.u32 %r0, %r0, 2; @%p2 add.u32 %r0, %r0, 4;
		st.u32 [%yi], %r0;`,
		[]uint32{71, 82, 94}},
	{"dynamic shared memory under two names", with(shape(1, 1), withShared), `
		.extern .shared .align 16 .b32 a[]; .extern .shared .align 16 .b8 b[];
---
		st.shared.u32 [a+1020], 9; ld.shared.u32 %r0, [b+1020]; mov.u32 %r1, %dynamic_smem_size; st.v2.u32 [%y], {%r0, %r1};`,
		[]uint32{9, 1024}},
	{"vector registers and 128 bits", shape(1, 1), `
		.reg .v4 .b32 v; .reg .b128 q, old, same;
		ld.v4.b32 v, [%x+16]; mov.b32 v.y, v.w; st.v4.b32 [%y], v;
		ld.b128 q, [%x]; ld.b128 same, [%y]; atom.cas.b128 old, [%y], same, q; atom.cas.b128 q, [%y], same, old;
		mov.b128 {%d0, %d1}, old; mov.b128 q, {%d1, %d0}; atom.exch.b128 old, [%y+16], q;`,
		[]uint32{0, 1, 2, 3, 6, 7, 4, 7}},
	{"three dimensions", driver.LaunchConfig{Grid: driver.Dim{X: 1, Y: 2, Z: 2}, Block: driver.Dim{X: 1, Y: 3, Z: 2}}, `
		mov.u32 %r0, %ctaid.z; mov.u32 %r1, %nctaid.y; mov.u32 %r2, %ctaid.y; mad.lo.u32 %r0, %r0, %r1, %r2;
		mov.v4.u32 {%r1, %r2, %r3, %r4}, %tid; mad.lo.u32 %r1, %r3, 3, %r2; mad.lo.u32 %r0, %r0, 6, %r1;
		mad.wide.u32 %d0, %r0, 4, %y; mov.u32 %r1, %laneid; st.u32 [%d0], %r1;`,
		table(24, func(i uint32) uint32 { return i % 6 })},
	{"the heap", shape(2, 4), heap + `
		call (%d0), malloc, (8); st.u32 [%d0+4], %i; ld.volatile.u32 %r0, [%d0+4]; call free, (%d0);
		call (%d0), malloc, (0x10000000000); cvt.u32.u64 %r1, %d0; add.u32 %r0, %r0, %r1; st.u32 [%yi], %r0;`,
		table(8, identity)},
	{"an address made of two buffers", shape(1, 1), `
		sub.u64 %d0, %y, %x; add.u64 %d1, %x, %d0; st.global.u32 [%d1], 3;
		setp.eq.u32 %p0, %t, 0; selp.b64 %d2, %y, %x, %p0; st.global.u32 [%d2+4], 4;`,
		[]uint32{3, 4}},
}

func TestBarriers(t *testing.T) { check(t, barriers) }

var barriers = []correct{
	{"a reduction", shape(3, 256), `
		ld.global.u32 %r0, [%xi]; st.shared.u32 [%st], %r0; mov.u32 %r1, 128;
	step:	bar.sync 0; setp.ge.u32 %p0, %t, %r1; @%p0 bra skip;
		mad.lo.u32 %r2, %r1, 4, %st; ld.shared.u32 %r2, [%r2]; add.u32 %r0, %r0, %r2; st.shared.u32 [%st], %r0;
	skip:	shr.u32 %r1, %r1, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra step;
		setp.eq.u32 %p0, %t, 0; @%p0 red.global.add.u32 [%y], %r0;`,
		[]uint32{767 * 768 / 2}},
	{"threads that leave early", shape(1, 128), `
		setp.ge.u32 %p0, %t, 40; @%p0 bra out;
		st.shared.u32 [%st], %t; bar.sync 0; xor.b32 %r0, %st, 4; ld.shared.u32 %r0, [%r0]; st.u32 [%yi], %r0;
	out:	ret;`,
		table(40, func(i uint32) uint32 { return i ^ 1 })},
	{"a producer and a consumer", shape(1, 96), `
		setp.ge.u32 %p0, %t, 64; @%p0 ret;
		setp.ge.u32 %p0, %t, 32; @%p0 bra produce;
		bar.sync 1, 64; ld.shared.u32 %r0, [%st+128]; st.u32 [%yi], %r0; ret;
	produce: st.shared.u32 [%st], %t; bar.arrive 1, 64;`,
		table(32, func(i uint32) uint32 { return i + 32 })},
	{"unaligned barriers in two branches", shape(1, 64), `
		st.shared.u32 [%st], %t; and.b32 %r0, %t, 1; setp.eq.u32 %p0, %r0, 0; @%p0 bra even;
		barrier.sync 0; ld.shared.u32 %r0, [words]; st.u32 [%yi], %r0; ret;
	even:	barrier.sync 0; ld.shared.u32 %r0, [words+252]; st.u32 [%yi], %r0;`,
		table(64, func(i uint32) uint32 { return 63 * (1 - i%2) })},
	{"counting in a block that is not whole warps", shape(1, 70), `
		setp.ge.u32 %p0, %t, 3; bar.red.popc.u32 %r0, 0, %p0; st.u32 [%yi], %r0;`,
		constant(70, 67)},
	{"a cooperative grid", with(shape(20, 64), cooperative), `
		mov.u32 %r0, %envreg1; mov.u32 %r1, %envreg2; mov.b64 %d0, {%r1, %r0};
		add.u32 %r0, %i, 5; st.global.u32 [%xi], %r0;
		bar.sync 0; setp.ne.u32 %p0, %t, 0; @%p0 bra wait;
		setp.eq.u32 %p0, %b, 0; selp.u32 %r1, 0x80000000-19, 1, %p0; atom.add.release.gpu.u32 %r1, [%d0+4], %r1;
	spin:	ld.acquire.gpu.u32 %r2, [%d0+4]; xor.b32 %r2, %r2, %r1; setp.ge.s32 %p0, %r2, 0; @%p0 bra spin;
	wait:	bar.sync 0;
		sub.u32 %r0, 1279, %i; mad.wide.u32 %d1, %r0, 4, %x; ld.global.u32 %r0, [%d1]; st.global.u32 [%yi], %r0;`,
		table(1280, func(i uint32) uint32 { return 1284 - i })},
	{"shared memory across a cluster", with(shape(4, 40), inPairs), `
		st.shared.u32 [%st], %i; barrier.cluster.arrive; barrier.cluster.wait;
		mov.u32 %r0, %cluster_ctarank; xor.b32 %r0, %r0, 1; mapa.shared::cluster.u32 %r1, %st, %r0;
		ld.shared::cluster.u32 %r2, [%r1]; getctarank.shared::cluster.u32 %r3, %r1; mov.u32 %r4, %clusterid.x;
		mad.lo.u32 %r2, %r3, 1000, %r2; mad.lo.u32 %r2, %r4, 10000, %r2; st.u32 [%yi], %r2;
		barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;`,
		table(160, func(i uint32) uint32 { b := i/40 ^ 1; return b*40 + i%40 + b%2*1000 + b/2*10000 })},
}

func TestWarps(t *testing.T) { check(t, warps) }

var warps = []correct{
	{"shuffles in two branches meet", shape(1, 32), `
		setp.lt.u32 %p0, %t, 16; @%p0 bra low;
		add.u32 %r1, %t, 100; shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; st.u32 [%yi], %r0; ret;
	low:	shfl.sync.bfly.b32 %r2, %t, 16, 31, -1; st.u32 [%yi], %r2;`,
		table(32, func(i uint32) uint32 { return i ^ 16 + 100*(1-i/16) })},
	{"tiles with their own masks", shape(1, 32), `
		and.b32 %r0, %t, 24; shl.b32 %r0, 255, %r0; redux.sync.add.u32 %r1, %t, %r0; st.u32 [%yi], %r1;`,
		table(32, func(i uint32) uint32 { return i/8*64 + 28 })},
	{"a vote after some have exited", shape(1, 32), `
		setp.ge.u32 %p0, %t, 20; @%p0 exit;
		setp.gt.u32 %p0, %t, 3; vote.sync.ballot.b32 %r0, %p0, -1; st.u32 [%yi], %r0;`,
		constant(20, 0xFFFF0)},
	{"a warp's barrier orders its threads", shape(1, 64), `
		st.shared.u32 [%st], %t; bar.warp.sync -1; xor.b32 %r0, %st, 124; ld.shared.u32 %r0, [%r0]; st.u32 [%yi], %r0;`,
		table(64, func(i uint32) uint32 { return i ^ 31 })},
	{"and so does that of half a warp", shape(1, 32), `
		and.b32 %r1, %t, 16; shl.b32 %r1, 0xFFFF, %r1;
		st.shared.u32 [%st], %t; bar.warp.sync %r1; xor.b32 %r0, %st, 60; ld.shared.u32 %r0, [%r0]; st.u32 [%yi], %r0;`,
		table(32, func(i uint32) uint32 { return i ^ 15 })},
	{"threads meet again after a branch", shape(1, 32), `
		mov.u32 %r0, %t;
	loop:	shr.u32 %r0, %r0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra loop;
		bar.warp.sync -1; activemask.b32 %r0; mov.u32 %r1, %lanemask_lt; and.b32 %r0, %r0, %r1; popc.b32 %r0, %r0; st.u32 [%yi], %r0;`,
		table(32, func(i uint32) uint32 { return uint32(bits.OnesCount32(1<<i - 1)) })},
}

func TestCommunication(t *testing.T) { check(t, communication) }

var communication = []correct{
	{"a spin lock in global memory", shape(5, 64), `
	lock:	atom.global.cas.b32 %r0, [%y], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra lock;
		membar.gl; ld.global.u32 %r0, [%y+4]; add.u32 %r0, %r0, 1; st.global.u32 [%y+4], %r0; membar.gl;
		atom.global.exch.b32 %r0, [%y], 0;`,
		[]uint32{0, 320}},
	{"a spin lock in shared memory", shape(1, 96), `
		st.shared.u32 [%st], 0; bar.sync 0;
	lock:	atom.acquire.cta.shared.cas.b32 %r0, [words], 0, 1; setp.eq.u32 %p0, %r0, 0;
		@%p0 ld.shared.u32 %r0, [words+4]; @%p0 add.u32 %r0, %r0, 1; @%p0 st.shared.u32 [words+4], %r0;
		@%p0 st.release.cta.shared.u32 [words], 0; nanosleep.u32 50; @!%p0 bra lock;
		bar.sync 0; ld.shared.u32 %r0, [words+4]; st.u32 [%y], %r0;`,
		[]uint32{96}},
	{"the last block adds up the others' results", shape(40, 32), `
		.global .u32 finished;
---
		add.u32 %r0, %i, 1; st.global.u32 [%xi], %r0; bar.sync 0;
		setp.eq.u32 %p0, %t, 0; @%p0 membar.gl; @%p0 atom.global.inc.u32 %r1, [finished], 99; @%p0 st.shared.u32 [words], %r1;
		bar.sync 0; ld.shared.u32 %r1, [words]; setp.ne.u32 %p0, %r1, 39; @%p0 ret;
		mov.u32 %r0, 0; mov.u32 %r1, %t;
	sum:	mad.wide.u32 %d0, %r1, 4, %x; ld.global.cg.u32 %r2, [%d0]; add.u32 %r0, %r0, %r2;
		add.u32 %r1, %r1, 32; setp.lt.u32 %p0, %r1, 1280; @%p0 bra sum;
		red.global.add.u32 [%y], %r0;`,
		[]uint32{1280 * 1281 / 2}},
	{"each block waits for the next", shape(6, 1), `
		setp.eq.u32 %p0, %b, 5; mov.u32 %r0, 0; @%p0 bra last;
	wait:	nanosleep.u32 20; ld.volatile.global.u32 %r0, [%yi+4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra wait;
	last:	add.u32 %r0, %r0, 1; st.volatile.global.u32 [%yi], %r0;`,
		[]uint32{6, 5, 4, 3, 2, 1}},
	{"one thread waits for its warp", shape(1, 64), `
		st.shared.u32 [%st], 0; bar.sync 0; setp.lt.u32 %p0, %t, 32; @%p0 bra receive;
		st.shared.u32 [%st], %t; bar.warp.sync -1; setp.eq.u32 %p0, %t, 32; @%p0 st.release.cta.shared.u32 [words], 1; ret;
	receive: mov.u32 %r0, 0; setp.eq.u32 %p0, %t, 0; @%p0 ld.acquire.cta.shared.u32 %r0, [words];
		shfl.sync.idx.b32 %r0, %r0, 0, 31, -1; setp.eq.u32 %p0, %r0, 0; @%p0 bra receive;
		ld.shared.u32 %r0, [%st+128]; st.u32 [%yi], %r0;`,
		table(32, func(i uint32) uint32 { return i + 32 })},
	{"a loop around compare-and-swap", shape(4, 64), `
		ld.global.u32 %r0, [%y];
	again:	mov.u32 %r1, %r0; add.u32 %r2, %r1, 2; atom.global.cas.b32 %r0, [%y], %r1, %r2; setp.ne.u32 %p0, %r0, %r1; @%p0 bra again;`,
		[]uint32{512}},
	{"all store the same value, and read it back", shape(8, 96), `
		st.shared.u32 [words], 5; ld.shared.u32 %r0, [words]; st.global.u32 [%y], %r0; ld.global.u32 %r0, [%y]; st.global.u32 [%y+4], %r0;`,
		[]uint32{5, 5}},
	{"neighbours write bytes of one word", shape(2, 4), `
		cvt.u64.u32 %d0, %i; add.u64 %d0, %d0, %y; st.global.u8 [%d0], %i; ld.global.u8 %r0, [%d0]; add.u32 %r0, %r0, 1; st.global.u8 [%d0], %r0;`,
		[]uint32{0x04030201, 0x08070605}},
	{"many short blocks", shape(4001, 1), "red.global.add.u32 [%y], %b;", []uint32{4000 * 4001 / 2}},
	{"a histogram", shape(4, 128), `
		st.shared.u32 [%st], 0; bar.sync 0;
		and.b32 %r0, %i, 3; mad.lo.u32 %r0, %r0, 4, %s; red.shared.add.u32 [%r0], 1; bar.sync 0;
		setp.ge.u32 %p0, %t, 4; @%p0 ret;
		ld.shared.u32 %r0, [%st]; mad.wide.u32 %d0, %t, 4, %y; red.global.add.u32 [%d0], %r0;`,
		constant(4, 128)},
}

// openBarrier makes an mbarrier "full" for that many arrivals, and sets %p7 in the block's first thread.
func openBarrier(arrivals string) string {
	return `.shared .align 8 .b64 full; setp.eq.u32 %p7, %t, 0; @%p7 mbarrier.init.shared.b64 [full], ` + arrivals + `;
		fence.mbarrier_init.release.cluster; fence.proxy.async; bar.sync 0;`
}

const waitForBarrier = `{ wait: mbarrier.try_wait.parity.shared.b64 %p6, [full], 0; @!%p6 bra wait; }`

func TestAsynchronousCopies(t *testing.T) { check(t, asynchronousCopies) }

var asynchronousCopies = []correct{
	{"groups", shape(1, 64), `
		cp.async.ca.shared.global [%st], [%xi], 4; cp.async.commit_group;
		cp.async.ca.shared.global [%st+256], [%xi+400], 4; cp.async.commit_group;
		cp.async.wait_group 1; ld.shared.u32 %r0, [%st];
		cp.async.wait_group 0; bar.sync 0; ld.shared.u32 %r1, [words+256]; add.u32 %r0, %r0, %r1; st.u32 [%yi], %r0;`,
		table(64, func(i uint32) uint32 { return i + 100 })},
	{"partial copies", shape(1, 1), `
		setp.eq.u32 %p0, %t, 0;
		cp.async.cg.shared.global [words], [%x+16], 16, 5; cp.async.ca.shared.global [words+16], [%x+16], 8, %p0;
		cp.async.ca.shared.global [words+24], [%x+16], 8, !%p0; cp.async.wait_all;
		ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [words]; st.v4.u32 [%y], {%r0, %r1, %r2, %r3};
		ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [words+16]; st.v4.u32 [%y+16], {%r0, %r1, %r2, %r3};`,
		[]uint32{4, 5, 0, 0, 0, 0, 4, 5}},
	{"copies that arrive at an mbarrier", shape(1, 64), openBarrier("64") + `
		cp.async.ca.shared.global [%st], [%xi], 4; cp.async.mbarrier.arrive.shared.b64 [full];
		mbarrier.arrive.shared.b64 %d0, [full];
	wait:	mbarrier.test_wait.shared.b64 %p0, [full], %d0; @!%p0 bra wait;
		sub.u32 %r0, 63, %t; mad.lo.u32 %r0, %r0, 4, %s; ld.shared.u32 %r0, [%r0]; st.u32 [%yi], %r0;
		cp.async.wait_all; bar.sync 0; st.shared.u32 [%st], 0;`,
		table(64, func(i uint32) uint32 { return 63 - i })},
	{"an mbarrier's counts", shape(1, 1), openBarrier("5") + `
		mbarrier.arrive.noComplete.shared.b64 %d0, [full], 2; mbarrier.pending_count.b64 %r0, %d0;
		mbarrier.arrive_drop.shared.b64 _, [full], 3; mbarrier.test_wait.shared.b64 %p0, [full], %d0; selp.u32 %r1, 1, 0, %p0;
		mbarrier.expect_tx.shared.b64 [full], 8; mbarrier.arrive.shared.b64 %d0, [full], 2;
		mbarrier.test_wait.shared.b64 %p0, [full], %d0; selp.u32 %r2, 1, 0, %p0;
		mbarrier.complete_tx.shared.b64 [full], 8; mbarrier.test_wait.shared.b64 %p0, [full], %d0; selp.u32 %r3, 1, 0, %p0;
		mbarrier.inval.shared.b64 [full]; st.v4.u32 [%y], {%r0, %r1, %r2, %r3};`,
		[]uint32{5, 1, 0, 1}},
	{"a bulk copy in and a bulk reduction out", shape(3, 64), openBarrier("1") + `
		@%p7 mbarrier.arrive.expect_tx.shared.b64 _, [full], 256;
		@%p7 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [words], [%x], 256, [full];
		` + waitForBarrier + `
		ld.shared.u32 %r0, [%st]; add.u32 %r0, %r0, 1; st.shared.u32 [%st], %r0; fence.proxy.async; bar.sync 0;
		@!%p7 ret;
		cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%y], [words], 256;
		cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; st.shared.u32 [words], 0;`,
		table(64, func(i uint32) uint32 { return 3 * (i + 1) })},
	{"a multicast", with(shape(2, 32), inPairs), openBarrier("1") + `
		@%p7 mbarrier.arrive.expect_tx.shared.b64 _, [full], 128; barrier.cluster.arrive; barrier.cluster.wait;
		setp.eq.u32 %p0, %i, 32; mov.b16 %h0, 3;
		@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [words], [%x+16], 128, [full], %h0;
		` + waitForBarrier + `
		ld.shared.u32 %r0, [%st]; st.u32 [%yi], %r0; barrier.cluster.arrive; barrier.cluster.wait;`,
		table(64, func(i uint32) uint32 { return i%32 + 4 })},
	{"stores to another block", with(shape(2, 32), inPairs), openBarrier("1") + `
		st.shared.u32 [%st+128], 7;
		@%p7 mbarrier.arrive.expect_tx.shared.b64 _, [full], 256; barrier.cluster.arrive; barrier.cluster.wait;
		xor.b32 %r0, %b, 1; mapa.shared::cluster.u32 %r1, %st, %r0; mov.u32 %r2, full; mapa.shared::cluster.u32 %r2, %r2, %r0;
		st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r1], %i, [%r2];
		red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%r1+128], %b, [%r2];
		` + waitForBarrier + `
		ld.shared.u32 %r0, [%st]; ld.shared.u32 %r1, [%st+128]; mad.lo.u32 %r0, %r1, 100, %r0; st.u32 [%yi], %r0;
		barrier.cluster.arrive; barrier.cluster.wait;`,
		table(64, func(i uint32) uint32 { return i ^ 32 + 100*(8-i/32) })},
}
