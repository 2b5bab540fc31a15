package tile

import (
	_ "embed"
	"fmt"

	"github.com/purecuda/purecuda/driver/nvrtc"
)

//go:embed testdata/header.cu
var headerKernels string

// variant is one instance of a kernel in testdata/header.cu.
type variant struct {
	name        string
	arch        int    // the oldest that compiles it
	instruction string // what its PTX must hold, from sm_80 on

	bytes, rank int
	kind        string // the fill, or the reduction
}

func headerOptions(variants []variant) []nvrtc.Option {
	options := []nvrtc.Option{nvrtc.Headers(Headers()), nvrtc.File("header.cu"), nvrtc.Flags("--device-as-default-execution-space")}
	for _, v := range variants {
		options = append(options, nvrtc.Names(v.name))
	}
	return options
}

var (
	prefetches = []struct {
		bytes, arch int
		text        string
	}{{0, 50, ""}, {64, 75, ".L2::64B"}, {128, 75, ".L2::128B"}, {256, 80, ".L2::256B"}}

	policies = []struct{ evict, text string }{{"normal", ""}, {"first", ".L2::cache_hint"}, {"last", ".L2::cache_hint"}}
)

func loadVariants() (all []variant) {
	for _, h := range []struct {
		cache, evict, before, after string
		arch                        int
		readOnly                    []bool
	}{
		{"always", "normal", "", "", 50, []bool{false, true}},
		{"global", "normal", ".cg", "", 50, []bool{false, true}},
		{"streaming", "normal", ".cs", "", 50, []bool{false, true}},
		{"last_use", "normal", ".lu", "", 50, []bool{false}},
		{"fetch_again", "normal", ".cv", "", 50, []bool{false}},
		{"always", "first", "", ".L1::evict_first", 70, []bool{false, true}},
		{"always", "last", "", ".L1::evict_last", 70, []bool{false, true}},
		{"always", "unchanged", "", ".L1::evict_unchanged", 70, []bool{false, true}},
		{"always", "no_allocate", "", ".L1::no_allocate", 70, []bool{false, true}},
	} {
		for _, readOnly := range h.readOnly {
			for _, p := range prefetches {
				all = append(all, variant{
					name:        fmt.Sprintf("loads<Cache::%s, Evict::%s, %t, %d>", h.cache, h.evict, readOnly, p.bytes),
					arch:        max(h.arch, p.arch),
					instruction: "ld.global" + h.before + map[bool]string{true: ".nc"}[readOnly] + h.after + p.text + ".v4.u32",
				})
			}
		}
	}
	return all
}

func copyVariants() (all []variant) {
	for _, c := range []struct {
		bytes int
		cache string
	}{{4, "ca"}, {8, "ca"}, {16, "ca"}, {16, "cg"}} {
		for _, fill := range []string{"none", "zero", "nan"} {
			for _, e := range policies {
				for _, p := range prefetches {
					all = append(all, variant{
						name:        fmt.Sprintf("copies<%d, Fill::%s, Evict::%s, %d, %t>", c.bytes, fill, e.evict, p.bytes, c.cache == "cg"),
						instruction: "cp.async." + c.cache + ".shared.global" + e.text + p.text + " [",
						bytes:       c.bytes, kind: fill,
					})
				}
			}
		}
	}
	return all
}

// bulkVariants fills in a name and an instruction for each rank and policy.
func bulkVariants(name, instruction, kind string) (all []variant) {
	for rank := 1; rank <= maxRank; rank++ {
		for _, e := range policies {
			all = append(all, variant{
				name: fmt.Sprintf(name, rank, "Evict::"+e.evict), instruction: fmt.Sprintf(instruction, rank) + e.text + " [",
				arch: 90, rank: rank, kind: kind,
			})
		}
	}
	return all
}

const bulkLoad = "cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes"

func bulkLoadVariants() []variant { return bulkVariants("bulk_loads<%d, %s, 1>", bulkLoad, "") }

func multicastVariants() []variant {
	return bulkVariants("multicasts<%d, %s, 1>", bulkLoad+".multicast::cluster", "")
}

// pairVariants need sm_100a.
func pairVariants() []variant {
	return append(bulkVariants("bulk_loads<%d, %s, 2>", bulkLoad+".cta_group::2", ""),
		bulkVariants("multicasts<%d, %s, 2>", bulkLoad+".multicast::cluster.cta_group::2", "")...)
}

func bulkStoreVariants() []variant {
	return bulkVariants("bulk_stores<%d, %s>", "cp.async.bulk.tensor.%dd.global.shared::cta.tile.bulk_group", "")
}

func bulkReduceVariants() (all []variant) {
	for _, op := range [][2]string{
		{"add", "add"}, {"min", "min"}, {"max", "max"}, {"inc", "inc"}, {"dec", "dec"},
		{"bit_and", "and"}, {"bit_or", "or"}, {"bit_xor", "xor"},
	} {
		all = append(all, bulkVariants("bulk_reduces<%d, Op::"+op[0]+", %s>",
			"cp.reduce.async.bulk.tensor.%dd.global.shared::cta."+op[1]+".tile.bulk_group", op[1])...)
	}
	return all
}

var (
	groupVariants = []variant{
		{name: "groups<1>", instruction: "cp.async.wait_group 0"},
		{name: "groups<2>", instruction: "cp.async.wait_group 1"},
		{name: "groups<5>", instruction: "cp.async.wait_group 4"},
	}
	spaceVariants    = []variant{{name: "spaces<16>"}, {name: "spaces<1024>"}}
	phaseVariant     = variant{name: "phases<16>", arch: 90, instruction: "cp.async.mbarrier.arrive.noinc"}
	neighbourVariant = variant{name: "neighbours<4>", arch: 90, instruction: "mbarrier.try_wait.parity.acquire.cluster"}
	editedMapVariant = variant{name: "edited_maps<2>", arch: 90, rank: 2, instruction: "fence.proxy.tensormap::generic.acquire.sys"}
)

// mapFencesSince is the first compiler that has the tensor map fences.
const mapFencesSince = 12030
