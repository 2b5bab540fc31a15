package tile

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/driver/nvrtc"
	"github.com/purecuda/purecuda/internal/nvrtctest"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// needAssembler returns the targets that the ptxas in PURECUDA_PTXAS should take.
// It is of NVRTC's version.
func needAssembler(t *testing.T) (version int, archs []int) {
	if os.Getenv("PURECUDA_PTXAS") == "" {
		t.Skip("PURECUDA_PTXAS does not name an assembler")
	}
	if version = nvrtctest.Need(t); version >= 13000 {
		return version, []int{75, 80, 90, 100, 120}
	}
	return version, []int{50, 70, 75, 80, 90}
}

func assemble(t *testing.T, ptx []byte, target string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "in.ptx")
	require.NoError(t, os.WriteFile(file, ptx, 0o600))
	out, err := exec.Command(os.Getenv("PURECUDA_PTXAS"), "--warning-as-error", "-arch="+target, "-o", file+".cubin", file).CombinedOutput()
	require.NoError(t, err, "%s", out)
	cubin, err := os.ReadFile(file + ".cubin")
	require.NoError(t, err)
	assert.False(t, bytes.Contains(cubin, []byte("__cuda_syscall")),
		"on %s an instruction calls into the driver, which reserves gigabytes for it", target)
}

func TestAssembleReadyKernels(t *testing.T) {
	_, archs := needAssembler(t)
	for path := range tk.Paths {
		assert.Contains(t, path.PTX(path.Arch()), fmt.Sprintf("\n.version 8.0\n.target sm_%d\n", path.Arch()), "any CUDA 12 driver must load it")
		for _, arch := range archs {
			if arch >= path.Arch() {
				assemble(t, []byte(path.PTX(arch)), fmt.Sprint("sm_", arch))
			}
		}
	}
}

func TestTheNewestGPUsLoadIntoTheirOwnBlock(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.ComputeCapability(12, 1), cudatest.DriverVersion(12, 9))
	require.NoError(t, Preload(dev))
	assert.NotContains(t, tk.Bulk.PTX(121), "shared::cluster")
}

func TestAssembleHeader(t *testing.T) {
	version, archs := needAssembler(t)
	all := slices.Concat(loadVariants(), copyVariants(), groupVariants, spaceVariants, bulkLoadVariants(),
		multicastVariants(), bulkStoreVariants(), bulkReduceVariants(), []variant{phaseVariant, neighbourVariant})
	if version >= mapFencesSince {
		all = append(all, editedMapVariant)
	}
	for _, arch := range archs {
		target := fmt.Sprint(arch)
		variants := slices.DeleteFunc(slices.Clone(all), func(v variant) bool { return v.arch > arch })
		if arch >= 90 {
			target += "a"
		}
		switch arch {
		case 100:
			variants = append(variants, pairVariants()...)
		case 120: // has clusters, but no multicast
			variants = slices.DeleteFunc(variants, func(v variant) bool { return strings.HasPrefix(v.name, "multicasts") })
		}
		t.Run("sm_"+target, func(t *testing.T) {
			t.Parallel()
			prog, err := nvrtc.CompileFor("compute_"+target, headerKernels, headerOptions(variants)...)
			require.NoError(t, err)
			assert.Empty(t, prog.Log)
			assemble(t, prog.Image, "sm_"+target)

			ptx := string(prog.Image)
			if arch < 80 {
				assert.NotContains(t, ptx, "cp.async")
				return
			}
			for _, v := range variants {
				_, body, found := strings.Cut(ptx, ".entry "+prog.Names[v.name]+"(")
				body, _, _ = strings.Cut(body, ".entry ")
				if version >= 12080 && strings.HasPrefix(v.name, "bulk_loads") && !strings.Contains(v.instruction, "cta_group") {
					v.instruction = strings.Replace(v.instruction, "shared::cluster", "shared::cta", 1)
				}
				assert.True(t, found && strings.Contains(body, v.instruction), "%s lacks %s", v.name, v.instruction)
				for _, evict := range []string{"first", "last"} {
					if strings.Contains(v.instruction, "cache_hint") && strings.Contains(v.name, "Evict::"+evict) {
						assert.Contains(t, body, "createpolicy.fractional.L2::evict_"+evict, v.name)
					}
				}
			}
		})
	}
}

func TestForbiddenCombinationsSayWhy(t *testing.T) {
	version := nvrtctest.Need(t)
	type forbidden struct {
		arch       int
		call, want string
	}
	cases := []forbidden{
		{90, "async_copy<12>(f, f)", "moves 4, 8 or 16 bytes"},
		{90, "async_copy<8, Fill::none, Evict::normal, 0, true>(f, f)", "only a copy of 16 bytes can bypass L1"},
		{90, "async_copy<16, Fill::none, Evict::unchanged>(f, f)", "evicts normal, first or last"},
		{90, "async_copy<16, Fill::none, Evict::no_allocate>(f, f)", "evicts normal, first or last"},
		{90, "async_copy<16, Fill::none, Evict::normal, 32>(f, f)", "prefetches 0, 64, 128 or 256 bytes"},
		{90, "async_copy<16, Fill::zero>(f, f)", "needs the number of valid bytes"},
		{90, "async_copy<16>(f, f, 4)", "needs Fill::zero or Fill::nan"},
		{90, "async_copy<16, Fill::nan>(i, i, 4)", "integers have no NaN"},
		{90, "async_wait<-1>()", "cannot be negative"},
		{90, "load<Cache::write_back>(f)", "for stores, not loads"},
		{90, "load<Cache::write_through>(f)", "for stores, not loads"},
		{90, "load<Cache::last_use, Evict::normal, true>(f)", "read-only load cannot be"},
		{90, "load<Cache::fetch_again, Evict::normal, true>(f)", "read-only load cannot be"},
		{90, "load<Cache::global, Evict::first>(f)", "not both"},
		{90, "load<Cache::always, Evict::normal, false, 100>(f)", "prefetches 0, 64, 128 or 256 bytes"},
		{75, "load<Cache::always, Evict::normal, false, 256>(f)", "256 bytes needs sm_80"},
		{70, "load<Cache::always, Evict::normal, false, 64>(f)", "prefetch needs sm_75"},
		{60, "load<Cache::always, Evict::first>(f)", "eviction policy needs sm_70"},
		{90, "dynamic_shared<float, 48>()", "power of two"},
		{90, "dynamic_shared<double, 4>()", "less than the type needs"},
		{90, "bulk_load(f, map, bar)", "1 to 5 coordinates"},
		{90, "bulk_store(map, f, 1, 2, 3, 4, 5, 6)", "1 to 5 coordinates"},
		{90, "bulk_reduce<Op::add, Evict::unchanged>(map, f, 0)", "evicts normal, first or last"},
		{90, "bulk_load<Evict::normal, 2>(f, map, bar, 0)", "needs sm_100a"},
		{90, "bulk_load<Evict::normal, 3>(f, map, bar, 0)", "1 or 2 blocks"},
		{90, "bulk_wait<-1>()", "cannot be negative"},
		{90, "bulk_wait_read<-1>()", "cannot be negative"},
		{90, "bar.wait<Space::global>(0)", "a block or a cluster"},
	}
	for _, call := range []string{
		"bulk_load(f, map, bar, 0)", "bulk_load_multicast(f, map, bar, 1, 0)", "bulk_store(map, f, 0)", "bulk_reduce<Op::add>(map, f, 0)",
		"bulk_commit()", "bulk_wait<0>()", "bulk_wait_read<0>()",
		"bar.init(1)", "bar.invalidate()", "bar.arrive()", "bar.arrive_in_block(0)", "bar.arrive_after_copies()", "bar.expect(1)",
		"bar.arrive_expect(1)", "bar.try_wait(0)", "bar.wait(0)",
		"fence_barrier_init()", "fence_bulk_store()", "fence_map_release()", "fence_map_acquire(map)",
		"cluster_rank()", "cluster_sync()", "in_block(f, 0)",
		"in_space<Space::shared_cluster>(f)", "to_space<Space::shared_cluster>(f)", "from_space<Space::shared_cluster, int>(0)",
	} {
		cases = append(cases, forbidden{80, call, "sm_90 or later"})
	}
	if version < mapFencesSince {
		cases = append(cases, forbidden{90, "fence_map_release()", "need CUDA 12.3"})
	}

	for _, c := range cases {
		if c.arch < 75 && version >= 13000 {
			continue
		}
		source := `#include "tile.cuh"
			using namespace tile;
			__global__ void k(float* f, int* i, const __grid_constant__ TensorMap map) { __shared__ Barrier bar; ` + c.call + `; }`
		if c.arch < 70 {
			source = strings.Replace(source, "__grid_constant__", "", 1)
		}
		_, err := nvrtc.CompileFor(fmt.Sprint("compute_", c.arch), source, nvrtc.Headers(Headers()))
		var rejected *nvrtc.CompileError
		if assert.ErrorAs(t, err, &rejected, c.call) {
			assert.Regexp(t, `static assertion failed with "tile: [^"]*`+c.want, rejected.Log, c.call)
		}
	}
}
