package interp_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// mistake is a kernel whose report names the line that has "// here". Its x and y have 128 words each.
type mistake struct {
	name   string
	config driver.LaunchConfig
	body   string
	report string // a regular expression
}

// catch checks that each kernel gives one violation, and ends with the code; cu.Success is for one that goes on.
func catch(t *testing.T, code cu.Result, mistakes []mistake) {
	for _, m := range mistakes {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			dev, source := cudatest.Simulated(t, cudatest.Seed(0)), kernel(m.body)
			err := newRig(t, dev, source).run("k", m.config, table(128, identity), make([]uint32, 128))
			violations := cudatest.SimulatorOf(dev).Violations()
			require.Len(t, violations, 1, "the launch ended with %v", err)
			report := violations[0].Error()
			assert.Regexp(t, `^kernel k, block \(\d+,0,0\), thread \(\d+,0,0\), `+lineOf(t, source, "// here")+`\b`, report)
			assert.Regexp(t, m.report, report)
			if code == cu.Success {
				assert.NoError(t, err)
			} else {
				assert.ErrorIs(t, err, code)
				assert.Regexp(t, m.report, err)
			}
		})
	}
}

// put is a function that takes a struct of an offset and a pointer, and writes there.
const put = `.func put(.param .align 16 .b8 s[16]) { .reg .b64 %n, %p; ld.param.v2.b64 {%n, %p}, [s]; add.u64 %p, %p, %n; st.u32 [%p], 1; } // here` + "\n---\n"

func passToPut(pointer string, offset int) string {
	return fmt.Sprintf("{ .param .align 16 .b8 s[16]; st.param.b64 [s], %d; st.param.b64 [s+8], %s; call put, (s); }", offset, pointer)
}

func TestOutOfBounds(t *testing.T) {
	catch(t, cu.ErrorIllegalAddress, []mistake{
		{"into the next cached buffer", shape(3, 43), "ld.global.u32 %r0, [%xi]; // here",
			`block \(2,0,0\), thread \(42,0,0\).*read of 4 bytes at offset 512 of a buffer of 512 bytes`},
		{"into the previous one", shape(1, 1), "cvta.to.global.u64 %d0, %y; st.global.u8 [%d0+-1], 0; // here", "write of 1 bytes at offset -1 of"},
		{"in a loop", shape(1, 1), "mov.u64 %d0, %x; loop: atom.add.u32 %r0, [%d0], 1; add.u64 %d0, %d0, 4; bra loop; // here", "offset 512"},
		{"in a function", shape(1, 1), put + passToPut("%y", 0) + passToPut("%x", 512), "write of 4 bytes at offset 512 of a buffer of 512 bytes"},
		{"two calls deep", shape(1, 1), `.func inner(.param .b64 p) { .reg .b64 %p; ld.param.b64 %p, [p]; st.u32 [%p+-4], 1; } // here
			.func outer(.param .b64 p) { .reg .b64 %p; ld.param.b64 %p, [p]; call inner, (%p); }` + "\n---\ncall outer, (%y);", "offset -4 of"},
		{"a null pointer", shape(1, 1), "mov.u64 %d0, 0; st.u32 [%d0], 1; // here", "global address 0x0, where there is no memory"},
		{"a module's variable", shape(1, 1), ".global .u32 g[3];\n---\nld.global.u32 %r0, [g+12]; // here", "offset 12 of a module's variable of 12 bytes"},
		{"a constant", shape(1, 1), ".const .u32 c[3];\n---\nld.const.u32 %r0, [c+12]; // here", `offset 12 of c \(12 bytes of constant memory\)`},
		{"a shared array", shape(1, 1), ".shared .b32 next; st.shared.u32 [next], 0; st.shared.u32 [%s+1024], 1; // here", `offset 1024 of words \(1024 bytes of shared memory\)`},
		{"before a shared array", shape(1, 1), "ld.shared.u32 %r0, [%s+-4]; // here", "offset -4 of words"},
		{"dynamic shared memory", with(shape(1, 1), withShared), ".extern .shared .b32 a[];\n---\nst.shared.u32 [a+1024], 1; // here", "offset 1024 of the dynamic array"},
		{"a local array", shape(1, 5), ".local .b32 a[4], b; mov.u64 %d0, a; mad.wide.u32 %d0, %t, 4, %d0; st.local.u32 [%d0], 1; // here",
			`thread \(4,0,0\).*offset 16 of a \(16 bytes of local memory\)`},
		{"a parameter", shape(1, 1), "ld.param.u64 %d0, [y+8]; // here", "offset 16 of the kernel's parameters"},
		{"a copy's source", shape(1, 1), "cp.async.cg.shared.global [words], [%x+512], 16; // here", "read of 16 bytes at offset 512"},
		{"a bulk copy", shape(1, 1), "cp.async.bulk.global.shared::cta.bulk_group [%x], [words], 528; // here", "write of 528 bytes at offset 0"},
		{"a block that has exited", with(shape(2, 1), inPairs), `setp.eq.u32 %p0, %b, 0; @%p0 ret;
			mapa.shared::cluster.u32 %r0, %s, 0; st.shared::cluster.u32 [%r0], 1; // here`, "block 0 of the cluster, which has exited"},
		{"memory from malloc", shape(1, 1), heap + "call (%d0), malloc, (6); st.u32 [%d0+4], 1; // here", "offset 4 of a buffer of 6 bytes"},
		{"after free", shape(1, 1), heap + "call (%d0), malloc, (4); st.u32 [%d0], 1; call free, (%d0);\nst.u32 [%d0], 1; // here", "no memory"},
		{"a second free", shape(1, 1), heap + "call (%d0), malloc, (4); call free, (%d0);\ncall free, (%d0); // here", "already free"},
		{"the source line", shape(1, 1), ".file 1 \"sum.cu\"\n---\n.loc 1 42 7\nst.u32 [%x+512], 1; // here", `\(sum\.cu:42\)`},
	})
	catch(t, cu.ErrorMisalignedAddress, []mistake{
		{"a word", shape(1, 1), "ld.global.u32 %r0, [%x+2]; // here", "misaligned read of 4 bytes"},
		{"a vector", shape(1, 2), "st.shared.v2.u32 [%st], {%t, %t}; // here", `thread \(1,0,0\).*misaligned write of 8 bytes at shared`},
	})
	catch(t, cu.ErrorInvalidAddressSpace, []mistake{
		{"a shared address as a global one", shape(1, 1), "cvta.shared.u64 %d0, words; ld.global.u32 %r0, [%d0]; // here", "not an address in global memory"},
		{"a store to a constant", shape(1, 1), ".const .u32 c;\n---\ncvta.const.u64 %d0, c; st.u32 [%d0], 1; // here", "read-only"},
	})
}

func TestEndOfARangeIsNotTakenForTheNextBuffer(t *testing.T) {
	r := newRig(t, cudatest.Simulated(t), kernel("loop: sub.u64 %y, %y, 4; st.u32 [%y], 1; setp.gt.u64 %p0, %y, %x; @%p0 bra loop;"))
	first, next := r.upload(make([]byte, 512)), r.upload(make([]byte, 512))
	defer first.Close()
	defer next.Close()
	require.Equal(t, first.Addr()+512, next.Addr())
	assert.NoError(t, r.run("k", shape(1, 1), first, first.Addr()+512))
}

// TestPaddingOfCachedBuffer reaches a buffer through a pointer in memory, so only the cache can say where it ends.
func TestPaddingOfCachedBuffer(t *testing.T) {
	dev := cudatest.Simulated(t)
	r := newRig(t, dev, kernel("ld.u64 %d0, [%x]; mad.wide.u32 %d0, %t, 4, %d0; st.u32 [%d0], 1;"))
	b := testutil.Must(alloc.Make[uint32](r.stream, 10))(t)
	defer b.Close()
	require.NoError(t, r.run("k", shape(1, 10), []uint64{uint64(b.Addr())}, uint64(0)))
	assert.ErrorContains(t, r.run("k", shape(1, 11), []uint64{uint64(b.Addr())}, uint64(0)), "offset 40 of a buffer of 40 bytes")
	assert.Len(t, cudatest.SimulatorOf(dev).Violations(), 1)
}

func TestRaces(t *testing.T) {
	const flag = `setp.eq.u32 %p0, %b, 0; @%p0 bra send;
		wait: ld.volatile.u32 %r0, [%y]; setp.eq.u32 %p0, %r0, 0; @%p0 bra wait;
		ld.u32 %r0, [%x]; ret; // here
		send: st.u32 [%x], 9;`
	catch(t, cu.Success, []mistake{
		{"a read after a write", shape(1, 64), "st.shared.u32 [%st], %t;\nld.shared.u32 %r0, [words]; // here\nbar.sync 0;", "race in shared memory"},
		{"within a warp", shape(1, 32), "st.shared.u32 [%st], %t;\nld.shared.u32 %r0, [%st+4]; // here",
			`thread \(0,0,0\).*this read at offset 4 of words .* and the write by block \(0,0,0\), thread \(1,0,0\), PTX line \d+`},
		{"a write after a read", shape(1, 64), "ld.shared.u32 %r0, [words];\nsetp.eq.u32 %p0, %t, 63; @%p0 st.shared.u32 [words], 1; // here", "this write .* the read"},
		{"two writes", shape(1, 2), "st.shared.u32 [words], %t; // here", "this write .* the write"},
		{"one byte of a word", shape(1, 2), "st.shared.u32 [%st], %t;\nld.shared.u8 %r0, [%st+7]; // here", "offset 7"},
		{"a shuffle orders nothing", shape(1, 32), "st.shared.u32 [%st], %t; shfl.sync.idx.b32 %r0, %t, 0, 31, -1;\nld.shared.u32 %r0, [words]; // here", "race"},
		{"half a warp's barrier", shape(1, 32), `and.b32 %r1, %t, 16; shl.b32 %r1, 0xFFFF, %r1; st.shared.u32 [%st], %t; bar.warp.sync %r1;
			ld.shared.u32 %r0, [words]; // here`, `thread \(16,0,0\)`},
		{"a warp's barrier across warps", shape(1, 64), "st.shared.u32 [%st], %t; bar.warp.sync -1;\nld.shared.u32 %r0, [words]; // here", `thread \(32,0,0\)`},
		{"a write after arriving", shape(1, 64), `setp.lt.u32 %p0, %t, 32; @%p0 bar.arrive 1, 64; @%p0 st.shared.u32 [%st], 1; @%p0 ret;
			bar.sync 1, 64; ld.shared.u32 %r0, [words]; // here`, "race"},
		{"a missing barrier after atomics", shape(1, 64), `st.shared.u32 [%st], 0; bar.sync 0; red.shared.add.u32 [words], 1;
			setp.eq.u32 %p0, %t, 63; @%p0 ld.shared.u32 %r0, [words]; // here`, "atomic or volatile write"},
		{"a missing barrier before atomics", shape(1, 64), "st.shared.u32 [%st], 0;\nred.shared.add.u32 [words], 1; // here", "race"},
		{"a flag that others stored", shape(1, 96), `setp.lt.u32 %p0, %t, 64; @%p0 st.shared.u32 [words], 1;
			@!%p0 ld.shared.u32 %r0, [words]; // here`, `thread \(64,0,0\)`},
		{"a sum without atomics", shape(1, 64), "ld.global.u32 %r0, [%y]; add.u32 %r0, %r0, 1;\nst.global.u32 [%y], %r0; // here", "race in global memory"},
		{"two blocks", shape(64, 1), "bar.sync 0; add.u32 %r0, %b, 1;\nst.global.u32 [%y], %r0; // here", `^kernel k, block \(1,0,0\).* by block \(0,0,0\)`},
		{"a flag without a fence", shape(2, 1), flag + "st.volatile.u32 [%y], 1;", "race in global memory"},
		{"a fence that is only for the block", shape(2, 1), flag + "membar.cta; st.volatile.u32 [%y], 1;", "race in global memory"},
		{"a write after the fence", shape(2, 1), flag + "membar.gl; st.u32 [%x], 10; st.volatile.u32 [%y], 1;", "race in global memory"},
		{"across a cluster", with(shape(2, 1), inPairs), `barrier.cluster.arrive; st.shared.u32 [words], %b; barrier.cluster.wait;
			xor.b32 %r0, %b, 1; mapa.shared::cluster.u32 %r0, %s, %r0; ld.shared::cluster.u32 %r0, [%r0]; // here
			barrier.cluster.arrive; barrier.cluster.wait;`, "race in shared memory"},
	})
}

func TestCopiesBeforeTheirWait(t *testing.T) {
	const early, start = "before a wait for the asynchronous copy", "cp.async.ca.shared.global [%st], [%xi], 4; cp.async.commit_group;\n"
	catch(t, cu.Success, []mistake{
		{"no wait", shape(1, 1), start + "ld.shared.u32 %r0, [%st]; // here", "read at offset 0 of words .*" + early},
		{"a barrier is no wait", shape(1, 64), start + "bar.sync 0; ld.shared.u32 %r0, [%st]; // here", early},
		{"too few groups", shape(1, 1), start + "cp.async.wait_group 1; ld.shared.u32 %r0, [%st]; // here", early},
		{"never committed", shape(1, 1), "cp.async.ca.shared.global [%st], [%xi], 4; cp.async.wait_group 0;\nld.shared.u32 %r0, [%st]; // here", early},
		{"another thread's wait", shape(1, 2), start + "cp.async.wait_all; ld.shared.u32 %r0, [words]; // here", "race .* the asynchronous copy"},
		{"a bulk load", shape(1, 1), openBarrier("1") + `mbarrier.arrive.expect_tx.shared.b64 _, [full], 64;
			cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [words], [%x], 64, [full]; bar.sync 0;
			ld.shared.u32 %r0, [words+60]; // here`, early},
		{"the source of a bulk store", shape(1, 1), `cp.async.bulk.global.shared::cta.bulk_group [%x], [words], 64; cp.async.bulk.commit_group;
			st.shared.u32 [words], 1; // here`, "write at .*" + early},
		{"the target of a bulk store", shape(1, 1), `cp.async.bulk.global.shared::cta.bulk_group [%x], [words], 64; cp.async.bulk.commit_group;
			cp.async.bulk.wait_group.read 0; ld.global.u32 %r0, [%x]; // here`, early},
	})
}

func TestBarrierMistakes(t *testing.T) {
	catch(t, cu.ErrorLaunchFailed, []mistake{
		{"in a branch", shape(1, 64), "setp.ge.u32 %p0, %t, 16; @%p0 bra skip;\nbar.sync 0; // here\nskip: st.u32 [%yi], 1;",
			`a barrier that not all threads reach: block \(0,0,0\), thread \(16,0,0\).* went past it`},
		{"in a loop of uneven length", shape(1, 64), `mov.u32 %r0, %t;
			loop: bar.sync 0; // here
			add.u32 %r0, %r0, 64; setp.lt.u32 %p0, %r0, 100; @%p0 bra loop; st.u32 [%yi], 1;`, "went past it"},
		{"one in each branch", shape(1, 64), "setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 0;\n@!%p0 bar.sync 0; // here", "not all threads reach.* waits at another"},
		{"two barriers", shape(1, 64), "setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 0; // here\n@!%p0 bar.sync 1;", `deadlock.*thread \(32,0,0\).* waits at bar.sync`},
		{"too few threads", shape(1, 64), "bar.sync 1, 96; // here", "deadlock.*too few threads arrive"},
		{"two counts", shape(1, 128), "setp.lt.u32 %p0, %t, 32; selp.u32 %r0, 64, 96, %p0; bar.sync 1, %r0; // here", "count of threads differs"},
		{"a shuffle and a barrier", shape(1, 32), "setp.lt.u32 %p0, %t, 16; @%p0 shfl.sync.idx.b32 %r0, %t, 0, 31, -1; // here\nbar.sync 0;", "deadlock.*shfl.sync.idx.b32"},
		{"a flag in shared memory", shape(1, 64), "st.shared.u32 [%st], 0; bar.sync 0;\nspin: ld.volatile.shared.u32 %r0, [words]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin; // here", "deadlock"},
		{"bytes that never come", shape(1, 32), openBarrier("1") + "@%p7 mbarrier.arrive.expect_tx.shared.b64 _, [full], 64;\n" + waitForBarrier + " // here",
			"deadlock.*0 arrivals and 64 bytes"},
		{"an mbarrier that was not initialised", shape(1, 1), "mbarrier.arrive.shared.b64 _, [words]; // here", "not been initialised"},
		{"too many arrivals", shape(1, 1), openBarrier("1") + "mbarrier.arrive.shared.b64 _, [full], 2; // here", "2 arrivals at an mbarrier whose phase has 1 left"},
		{"a wait with no arrival", shape(1, 1), "barrier.cluster.wait; // here", "without having arrived"},
		{"a lock that is never released", shape(2, 2), "lock: atom.cas.b32 %r0, [%y], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra lock; // here", "deadlock.*global memory"},
	})
	catch(t, cu.ErrorIllegalInstruction, []mistake{
		{"a thread outside its own mask", shape(1, 32), "shfl.sync.idx.b32 %r0, %t, 0, 31, 0xFFFF; // here", "lane 16, which its member mask 0x0000ffff"},
	})
}

func TestOtherMistakes(t *testing.T) {
	catch(t, cu.ErrorLaunchTimeout, []mistake{{"an endless loop", shape(1, 1), "loop: bra loop; // here", "never ends"}})
	catch(t, cu.ErrorHardwareStackError, []mistake{{"endless recursion", shape(1, 1), ".func f() { call f; // here\n}\n---\ncall f;", "stack overflows"}})
	catch(t, cu.ErrorInvalidPc, []mistake{
		{"a call of no function", shape(1, 1), "p: .callprototype _ (); call %x, p; // here", "not the address of a function"},
		{"a branch beyond its table", shape(1, 2), "a: .branchtargets b; brx.idx %t, a; b: ret; // here", "1 targets, and its index is 1"},
	})
}

func TestUnsupportedInstructionsAreRefusedAtLaunch(t *testing.T) {
	for mnemonic, operands := range map[string]string{
		"tex.1d.v4.f32.s32":        "{%f0, %f1, %f2, %f3}, [%x, {%t}]",
		"wgmma.fence.sync.aligned": "",
	} {
		source := strings.Replace(kernel("ret;\n"+mnemonic+" "+operands+"; // here"), "sm_90", "sm_90a", 1) + ".visible .entry other() { ret; }"
		r := newRig(t, cudatest.Simulated(t), source)
		err := r.run("k", shape(1, 1), uint64(0), uint64(0))
		assert.ErrorIs(t, err, cu.ErrorNotSupported)
		assert.ErrorContains(t, err, lineOf(t, source, "// here")+": "+mnemonic+" is not supported")
		assert.NoError(t, r.run("other", shape(1, 1)), "the module's other kernels still run")
	}
}

const counting = "loop: add.u64 %d0, %d0, 1; bra loop; // here"

func TestKernelTimeout(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.KernelTimeout(20*time.Millisecond))
	assert.ErrorIs(t, newRig(t, dev, kernel(counting)).run("k", shape(1000, 64), uint64(0), uint64(0)), cu.ErrorLaunchTimeout)
	// On a busy machine the time may be up before the thread has reached its loop.
	assert.Regexp(t, `PTX line \d+: the kernel is still running after 20ms`, errors.Join(cudatest.SimulatorOf(dev).Violations()...))
}

func TestEndlessKernelHoldsUpNeitherDeadlineNorCleanup(t *testing.T) {
	t.Parallel()
	var dev *driver.Device
	t.Run("", func(t *testing.T) {
		dev = cudatest.Simulated(t, cudatest.KernelTimeout(time.Hour))
		r := newRig(t, dev, kernel(counting))
		t.Cleanup(func() { assert.ErrorIs(t, r.stream.Wait(context.Background()), cu.ErrorLaunchTimeout) })
		require.NoError(t, r.stream.Launch(testutil.Must(r.module.Kernel("k"))(t), shape(1, 1), uint64(0), uint64(0)))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, r.stream.Wait(ctx), context.DeadlineExceeded)
	})
	assert.Error(t, dev.Health(), "the device was closed")
}
