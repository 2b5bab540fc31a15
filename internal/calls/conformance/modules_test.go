package conformance

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

// These run alone, because the driver trusts the sizes in an image.
func TestBadImages(t *testing.T) {
	const header, body = ".version 7.0\n.target sm_50\n.address_size 64\n", ".visible .entry empty() { ret; }\n"
	alone(t, func(t *testing.T, table calls.Table) {
		g := open(t, table)
		for _, c := range []struct {
			what, image string
			want        cu.Result
			log         string
		}{
			{"empty", "", cu.ErrorInvalidImage, ""},
			{"prose", "this is not a module", cu.ErrorInvalidImage, ""},
			{"CUDA C", "// a kernel\n__global__ void f() {}", cu.ErrorInvalidImage, ""},
			{"no version", ".target sm_50\n.address_size 64\n" + body, cu.ErrorInvalidImage, ""},
			{"no target", ".version 7.0\n" + body, cu.ErrorInvalidPtx, "target"},
			{"prose after a header", header + "this is not a module", cu.ErrorInvalidPtx, "line 4"},
			{"cut short", header + ".visible .entry empty() {", cu.ErrorInvalidPtx, "error"},
			{"unknown instruction", header + ".visible .entry f() {\nfrobnicate;\n}", cu.ErrorInvalidPtx, "frobnicate"},
			{"new version", ".version 99.0\n.target sm_50\n.address_size 64\n" + body, cu.ErrorUnsupportedPtxVersion, "99.0"},
			{"unknown target", ".version 7.0\n.target sm_x\n.address_size 64\n" + body, cu.ErrorInvalidPtx, "sm_x"},
			{"new target", ".version 8.7\n.target sm_120\n.address_size 64\n" + body, cu.ErrorInvalidPtx, "target"},
			{"ELF for no GPU", "\x7fELF\x02\x01\x01" + strings.Repeat("\x00", 4096), cu.ErrorInvalidImage, ""},
		} {
			if strings.Contains(c.image, "8.7") && (g.DriverVersion() < 12080 || g.attribute(cu.DeviceAttributeComputeCapabilityMajor) > 9) {
				continue
			}
			_, log, err := g.ModuleLoadData(g.c, []byte(c.image+"\x00"))
			g.is(c.want, err, c.what, ": ", log)
			assert.Contains(g.t, log, c.log, c.what)
		}
	})
}

func TestNamesAndVariables(t *testing.T) {
	both(t, func(g *gpu) {
		m := g.module(kernelsPTX)
		count := testutil.Must(g.ModuleGetFunction(g.c, m, "count"))(g.t)
		assert.Equal(g.t, count, testutil.Must(g.ModuleGetFunction(g.c, m, "count"))(g.t))
		g.is(cu.ErrorNotFound, testutil.ErrOf(g.ModuleGetFunction(g.c, m, "missing")), "missing kernel")
		g.is(cu.ErrorNotFound, testutil.ErrOf(g.ModuleGetFunction(g.c, m, "counter")), "variable as kernel")
		g.is(cu.ErrorNotFound, testutil.ErrOf2(g.ModuleGetGlobal(g.c, m, "missing")), "missing variable")

		g.ok(g.LaunchKernel(g.c, launch(count, 1), g.s))
		variable := func(m cu.Module, name string) []byte {
			p, size, err := g.ModuleGetGlobal(g.c, m, name)
			g.ok(err)
			return g.read(p, size)
		}
		assert.Equal(g.t, []byte{8, 0, 0, 0}, variable(m, "counter"))
		assert.Equal(g.t, []byte{7, 0, 0, 0}, variable(g.module(kernelsPTX), "counter"), "each load has its own")
		assert.Equal(g.t, make([]byte, 24), variable(m, "zeros"))
		assert.Equal(g.t, []byte{1, 0, 0xFE, 0xFF, 0x30, 0, 0, 0}, variable(m, "table"))
		assert.Equal(g.t, []byte{0, 0, 0, 0x3F}, variable(m, "half"))
	})
}

func TestParameters(t *testing.T) {
	both(t, func(g *gpu) {
		out, mixed := g.zeros(8), g.kernel("mixed")
		l := launch(mixed, 1, uint8(1), pointerAndValue{uint64(out), 20}, uint16(300), uint64(4000))
		g.ok(g.LaunchKernel(g.c, l, g.s))
		for _, arg := range l.Args {
			clear(arg) // the launch has copied them
		}
		assert.Equal(g.t, []uint32{4321, 0}, g.words(out, 2))

		if g.DriverVersion() < 12040 {
			g.is(cu.ErrorNotSupported, testutil.ErrOf2(g.FuncGetParamInfo(g.c, mixed, 0)), "old driver")
			return
		}
		for i, want := range [][2]int{{0, 1}, {8, 16}, {24, 2}, {32, 8}} {
			offset, size, err := g.FuncGetParamInfo(g.c, mixed, i)
			g.ok(err)
			assert.Equal(g.t, want, [2]int{offset, size})
		}
		g.is(cu.ErrorInvalidValue, testutil.ErrOf2(g.FuncGetParamInfo(g.c, mixed, 4)), "past the last")
		g.is(cu.ErrorInvalidValue, testutil.ErrOf2(g.FuncGetParamInfo(g.c, g.kernel("empty"), 0)), "no parameters")
	})
}

func TestKernelAttributes(t *testing.T) {
	both(t, func(g *gpu) {
		narrow := g.kernel("narrow")
		get := func(f cu.Function, attr cu.FunctionAttribute) int {
			return testutil.Must(g.FuncGetAttribute(g.c, f, attr))(g.t)
		}
		const dynamic = cu.FuncAttributeMaxDynamicSharedSizeBytes
		assert.Equal(g.t, 1024, get(g.kernel("empty"), cu.FuncAttributeMaxThreadsPerBlock))
		assert.Equal(g.t, 1024, get(g.kernel("exact"), cu.FuncAttributeMaxThreadsPerBlock))
		assert.Equal(g.t, 128, get(narrow, cu.FuncAttributeMaxThreadsPerBlock))
		assert.Equal(g.t, 1024, get(narrow, cu.FuncAttributeSharedSizeBytes))
		assert.Equal(g.t, 47<<10, get(narrow, dynamic))
		assert.Equal(g.t, -1, get(narrow, cu.FuncAttributePreferredSharedMemoryCarveout))
		assert.Positive(g.t, get(narrow, cu.FuncAttributeNumRegs))
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.FuncGetAttribute(g.c, narrow, 999)), "unknown attribute")

		most := g.attribute(cu.DeviceAttributeMaxSharedMemoryPerBlockOptin) - 1024
		g.is(cu.ErrorInvalidValue, g.FuncSetAttribute(g.c, narrow, dynamic, most+1), "too much shared memory")
		g.is(cu.ErrorInvalidValue, g.FuncSetAttribute(g.c, narrow, cu.FuncAttributeNumRegs, 32), "read-only attribute")
		g.is(cu.ErrorInvalidValue, g.FuncSetAttribute(g.c, narrow, cu.FuncAttributePreferredSharedMemoryCarveout, 101), "over 100%")
		g.ok(g.FuncSetAttribute(g.c, narrow, dynamic, most))
		assert.Equal(g.t, most, get(narrow, dynamic))
	})
}

func TestOccupancy(t *testing.T) {
	both(t, func(g *gpu) {
		if g.attribute(cu.DeviceAttributeComputeCapabilityMajor) != 9 {
			g.t.Skip("the figures are those of compute capability 9.0")
		}
		empty, processors := g.kernel("empty"), g.attribute(cu.DeviceAttributeMultiprocessorCount)
		for _, c := range []struct{ threads, shared, want int }{
			{1, 0, 32}, {100, 0, 16}, {1024, 0, 2}, {1025, 0, 0}, {32, 48 << 10, 4}, {32, 100 << 10, 0},
		} {
			blocks, err := g.OccupancyMaxActiveBlocksPerMultiprocessor(g.c, empty, c.threads, c.shared)
			g.is(cu.Success, err, c)
			assert.Equal(g.t, c.want, blocks, "%+v", c)
		}
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.OccupancyMaxActiveBlocksPerMultiprocessor(g.c, empty, 0, 0)), "no threads")

		for _, c := range []struct {
			kernel                  string
			shared, blocks, threads int
		}{{"empty", 0, 2, 1024}, {"narrow", 0, 16, 128}, {"empty", 100 << 10, 0, 0}} {
			grid, threads, err := g.OccupancyMaxPotentialBlockSize(g.c, g.kernel(c.kernel), c.shared)
			g.is(cu.Success, err, c)
			assert.Equal(g.t, [2]int{c.blocks * processors, c.threads}, [2]int{grid, threads}, "%+v", c)
		}
	})
}

func TestLaunchShapes(t *testing.T) {
	type dim = [3]uint32
	both(t, func(g *gpu) {
		out, shape := g.zeros(28), g.kernel("shape")
		try := func(f cu.Function, l calls.Launch) error {
			l.Function, l.Args = f, launch(f, 1, out).Args
			return g.LaunchKernel(g.c, &l, g.s)
		}
		one := dim{1, 1, 1}
		g.ok(try(shape, calls.Launch{Grid: dim{2, 3, 4}, Block: dim{5, 6, 7}, Shared: 256}))
		assert.Equal(g.t, []uint32{2, 3, 4, 5, 6, 7, 256}, g.words(out, 7))

		for what, l := range map[string]calls.Launch{
			"no blocks":         {Grid: dim{0, 1, 1}, Block: one},
			"no threads":        {Grid: one, Block: dim{1, 0, 1}},
			"wide grid":         {Grid: dim{1 << 31, 1, 1}, Block: one},
			"tall grid":         {Grid: dim{1, 65536, 1}, Block: one},
			"deep block":        {Grid: one, Block: dim{1, 1, 65}},
			"too many threads":  {Grid: one, Block: dim{33, 32, 1}},
			"much shared space": {Grid: one, Block: one, Shared: 48<<10 + 1},
		} {
			g.is(cu.ErrorInvalidValue, try(shape, l), what)
		}
		g.is(cu.ErrorInvalidValue, try(g.kernel("narrow"), calls.Launch{Grid: one, Block: dim{129, 1, 1}}), "over .maxntid")
		g.is(cu.ErrorInvalidValue, g.LaunchKernel(g.c, launch(g.kernel("exact"), 64), g.s), "not .reqntid")

		g.ok(g.FuncSetAttribute(g.c, shape, cu.FuncAttributeMaxDynamicSharedSizeBytes, 64<<10))
		g.is(cu.Success, try(shape, calls.Launch{Grid: one, Block: one, Shared: 64 << 10}), "shared memory opted in to")

		g.needs(cu.DeviceAttributeCooperativeLaunch)
		fit := uint32(g.attribute(cu.DeviceAttributeMultiprocessorCount) *
			testutil.Must(g.OccupancyMaxActiveBlocksPerMultiprocessor(g.c, shape, 256, 0))(g.t))
		g.is(cu.Success, try(shape, calls.Launch{Grid: dim{fit, 1, 1}, Block: dim{256, 1, 1}, Cooperative: true}), "cooperative")
		g.is(cu.ErrorCooperativeLaunchTooLarge,
			try(shape, calls.Launch{Grid: dim{fit + 1, 1, 1}, Block: dim{256, 1, 1}, Cooperative: true}), "cooperative, too large")

		g.needs(cu.DeviceAttributeClusterLaunch)
		clusters := func(size uint32) error {
			return try(shape, calls.Launch{Grid: dim{32, 1, 1}, Block: one, Cluster: dim{size, 1, 1}})
		}
		g.is(cu.Success, clusters(8), "clusters")
		g.is(cu.ErrorInvalidClusterSize, clusters(3), "clusters that do not divide the grid")
		g.is(cu.ErrorInvalidClusterSize, clusters(16), "large clusters")
		g.ok(g.FuncSetAttribute(g.c, shape, cu.FuncAttributeNonPortableClusterSizeAllowed, 1))
		g.is(cu.Success, clusters(16), "large clusters opted in to")
		g.is(cu.ErrorInvalidClusterSize, clusters(32), "huge clusters")
	})
}

func TestTensorMapConstraints(t *testing.T) {
	both(t, func(g *gpu) {
		g.needs(cu.DeviceAttributeTensorMapAccessSupported)
		const float32Type, uint32Type = 7, 2
		base := g.zeros(mib)
		encode := func(change func(*calls.Tiling)) error {
			t := &calls.Tiling{
				DataType: float32Type, Rank: 3, Base: base, Dims: [5]uint64{64, 64, 4, 1, 1}, Strides: [4]uint64{256, 16384, 65536, 65536},
				Box: [5]uint32{8, 8, 1, 1, 1}, ElementStrides: [5]uint32{1, 1, 1, 1, 1},
			}
			change(t)
			m, err := g.TensorMapEncodeTiled(g.c, t)
			assert.True(g.t, err != nil || m != [128]byte{})
			return err
		}
		for what, change := range map[string]func(*calls.Tiling){
			"rank 1":                 func(t *calls.Tiling) { t.Rank = 1 },
			"rank 5":                 func(t *calls.Tiling) { t.Rank = 5 },
			"longest dimension":      func(t *calls.Tiling) { t.Dims[2] = 1 << 32 },
			"box beyond the tensor":  func(t *calls.Tiling) { t.Box[1] = 256 },
			"rows that overlap":      func(t *calls.Tiling) { t.Strides[0] = 16 },
			"stride 0":               func(t *calls.Tiling) { t.Strides[1] = 0 },
			"row as wide as swizzle": func(t *calls.Tiling) { t.Swizzle, t.Box[0] = 3, 32 },
			"NaN fill":               func(t *calls.Tiling) { t.OOBFill = 1 },
			"interleaved":            func(t *calls.Tiling) { t.Interleave = 2 },
			"16-byte base, swizzled": func(t *calls.Tiling) { t.Base, t.Swizzle = t.Base+16, 3 },
			"box of 228 KiB":         func(t *calls.Tiling) { t.Box = [5]uint32{256, 228, 1} },
		} {
			g.is(cu.Success, encode(change), what)
		}
		for what, change := range map[string]func(*calls.Tiling){
			"rank 0":                 func(t *calls.Tiling) { t.Rank = 0 },
			"unknown type":           func(t *calls.Tiling) { t.DataType = 99 },
			"misaligned base":        func(t *calls.Tiling) { t.Base += 8 },
			"empty dimension":        func(t *calls.Tiling) { t.Dims[1] = 0 },
			"long dimension":         func(t *calls.Tiling) { t.Dims[2] = 1<<32 + 1 },
			"misaligned stride":      func(t *calls.Tiling) { t.Strides[0] = 264 },
			"long stride":            func(t *calls.Tiling) { t.Strides[1] = 1 << 40 },
			"empty box":              func(t *calls.Tiling) { t.Box[1] = 0 },
			"long box":               func(t *calls.Tiling) { t.Box[1] = 257 },
			"row of 8 bytes":         func(t *calls.Tiling) { t.Box[0] = 2 },
			"row wider than swizzle": func(t *calls.Tiling) { t.Swizzle, t.Box[0] = 1, 16 },
			"element stride 0":       func(t *calls.Tiling) { t.ElementStrides[1] = 0 },
			"element stride 9":       func(t *calls.Tiling) { t.ElementStrides[1] = 9 },
			"NaN fill of integers":   func(t *calls.Tiling) { t.DataType, t.OOBFill = uint32Type, 1 },
			"interleaved, rank 2":    func(t *calls.Tiling) { t.Interleave, t.Rank = 1, 2 },
			"box of 229 KiB":         func(t *calls.Tiling) { t.Box = [5]uint32{256, 229, 1} },
		} {
			g.is(cu.ErrorInvalidValue, encode(change), what)
		}
	})
}
