package ptx

import (
	"slices"
	"strconv"
	"strings"
)

// This file lists what the instruction set has, up to PTX 9.0.

// opcodes is sorted.
var opcodes = strings.Fields(`abs activemask add addc alloca and applypriority atom bar barrier bfe bfi bfind
	bmsk bra brev brkpt brx call clusterlaunchcontrol clz cnot copysign cos cp createpolicy cvt cvta discard div dp2a
	dp4a elect ex2 exit fence fma fns getctarank griddepcontrol isspacep istypep ld ldmatrix ldu lg2 lop3 mad mad24
	madc mapa match max mbarrier membar min mma mov movmatrix mul mul24 multimem nanosleep neg not or pmevent popc
	prefetch prefetchu prmt rcp red redux rem ret rsqrt sad selp set setmaxnreg setp shf shfl shl shr sin slct sqrt st
	stackrestore stacksave stmatrix sub subc suld suq sured sust szext tanh tcgen05 tensormap testp tex tld4 trap txq
	vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vote vset vset2
	vset4 vshl vshr vsub vsub2 vsub4 wgmma wmma xor`)

func isOpcode(name string) bool {
	_, found := slices.BinarySearch(opcodes, name)
	return found
}

func isSpecialRegister(name string) bool {
	if key, n, ok := splitNumber(strings.TrimSuffix(name, "_64")); ok && name != "%clock64" {
		return key == "%pm<" && n < 8 || key == "%envreg<" && n < 32 || key == "%reserved_smem_offset_<" && n < 2
	}
	switch name {
	case "%tid", "%ntid", "%ctaid", "%nctaid", "%laneid", "%warpid", "%nwarpid", "%smid", "%nsmid", "%gridid",
		"%is_explicit_cluster", "%clusterid", "%nclusterid", "%cluster_ctaid", "%cluster_nctaid", "%cluster_ctarank", "%cluster_nctarank",
		"%lanemask_eq", "%lanemask_le", "%lanemask_lt", "%lanemask_ge", "%lanemask_gt",
		"%clock", "%clock_hi", "%clock64", "%globaltimer", "%globaltimer_lo", "%globaltimer_hi",
		"%reserved_smem_offset_begin", "%reserved_smem_offset_end", "%reserved_smem_offset_cap",
		"%total_smem_size", "%aggr_smem_size", "%dynamic_smem_size", "%current_graph_exec":
		return true
	}
	return false
}

// Arch is a GPU architecture that code is compiled for.
type Arch struct {
	Number int    // 90 for sm_90
	Suffix string // "a" for that very architecture, "f" for its family, or ""
}

// ParseArch reads a target such as "sm_90a" or "compute_80".
func ParseArch(target string) (Arch, bool) {
	if !isArchitecture(target) {
		return Arch{}, false
	}
	_, rest, _ := strings.Cut(target, "_")
	digits := strings.TrimRight(rest, "af")
	n, err := strconv.ParseUint(digits, 10, 16)
	return Arch{int(n), rest[len(digits):]}, err == nil && len(rest)-len(digits) <= 1
}

func (a Arch) String() string { return "sm_" + strconv.Itoa(a.Number) + a.Suffix }

// CompilesFor reports whether PTX for a can be compiled for a GPU, which is given as 90 for sm_90.
func (a Arch) CompilesFor(gpu int) bool {
	switch a.Suffix {
	case "a":
		return a.Number == gpu
	case "f":
		return a.Number <= gpu && a.Number/10 == gpu/10
	}
	return a.Number <= gpu
}

// firstVersion returns the first version of PTX that has the architecture, or 0 if none has.
func (a Arch) firstVersion() Version {
	first := map[int]Version{
		10: 10, 11: 10, 12: 12, 13: 12, 20: 20, 21: 20, 30: 30, 32: 40, 35: 31, 37: 41, 50: 40, 52: 41, 53: 42,
		60: 50, 61: 50, 62: 50, 70: 51, 72: 61, 75: 63, 80: 70, 86: 71, 87: 74, 88: 73, 89: 78, 90: 78,
		100: 86, 101: 86, 103: 88, 110: 90, 120: 87, 121: 88,
	}[a.Number]
	switch {
	case a.Suffix == "" || first == 0:
		return first
	case a.Suffix == "a" && a.Number >= 90:
		return max(first, 80)
	case a.Number >= 100:
		return max(first, 88)
	}
	return 0
}

// exists reports whether v was released, or is later than this package knows.
func (v Version) exists() bool {
	lastMinor := [...]Version{-1, 5, 3, 2, 3, 1, 5, 8, 8}
	return int(v/10) >= len(lastMinor) || v%10 <= lastMinor[v/10]
}

func checkHeader(m *Module) {
	arch, ok := ParseArch(m.Target)
	switch {
	case !m.Version.exists():
		failf(1, "unsupported .version %s", m.Version)
	case !ok || arch.firstVersion() == 0:
		failf(1, "unsupported .target '%s'", m.Target)
	case m.Version < arch.firstVersion():
		failf(1, ".target %s needs .version %s, not %s", m.Target, arch.firstVersion(), m.Version)
	}
	for _, option := range m.TargetOptions {
		if !slices.Contains([]string{"debug", "texmode_unified", "texmode_independent", "map_f64_to_f32"}, option) {
			failf(1, "unsupported .target '%s'", option)
		}
	}
}
