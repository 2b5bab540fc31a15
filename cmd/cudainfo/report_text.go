package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/diagnose"
)

func (r report) write(p *page) {
	p.title("cudainfo", r.Tool, r.Simulated)
	if r.Machine != nil {
		writeMachine(p, *r.Machine)
	}
	if len(r.Libraries) > 0 {
		p.heading("Libraries")
	}
	for i, l := range r.Libraries {
		writeLibrary(p, l, i > 0)
	}
	for i, d := range r.Devices {
		d.write(p, r.Devices[:i])
		writeState(p, d.State)
	}
	writePeers(p, r.Devices)
	p.problems("Warning", yellow, r.Warnings)
	p.problems("Problem", red, r.Problems)

	switch gpus := count(len(r.Devices), "GPU"); {
	case !r.Usable:
		p.verdict(false, "CUDA is not usable.")
	case r.Simulated:
		p.verdict(true, "The simulator is usable: "+gpus+". That says nothing about this machine.")
	default:
		p.verdict(true, "CUDA is usable: "+gpus+".")
	}
}

func writeMachine(p *page, m diagnose.Machine) {
	p.heading("Machine")
	p.items("system", m.OS+"/"+m.Arch, when(m.Kernel != "", "kernel "+m.Kernel),
		when(m.WSL, "WSL"), when(m.Jetson, "Jetson"), when(m.Container, "in a container"))
	if m.OS == "linux" {
		if !m.WSL {
			p.items("kernel module", cmp.Or(m.KernelModule, "not loaded"), when(m.OpenModule, "open"), when(m.UVMModule, "with nvidia_uvm"))
		}
		var bus, nodes []string
		for _, gpu := range m.PCI {
			bus = append(bus, gpu.Address+when(gpu.Driver != "nvidia", " ("+cmp.Or(gpu.Driver, "no driver")+")"))
		}
		for _, n := range m.Nodes {
			nodes = append(nodes, strings.TrimPrefix(n.Path, "/dev/")+when(n.Denied, " (forbidden)"))
		}
		p.items("GPUs on PCI", append(bus, when(len(bus) == 0, "none seen"))...)
		p.items("device nodes", append(nodes, when(len(nodes) == 0, "none"))...)
	}
	label := "environment"
	for _, name := range slices.Sorted(maps.Keys(m.Environment)) {
		p.items(label, name+"="+m.Environment[name])
		label = ""
	}
}

func writeLibrary(p *page, l diagnose.Library, optional bool) {
	if l.NeedsGlibc() { // the problem that follows has the details
		p.row(l.Name, "cannot be loaded without glibc")
		return
	}
	if !l.Loaded() {
		p.row(l.Name, l.Error+when(optional && l.Absent(), " (optional)"))
		return
	}
	p.items(l.Name, when(l.Version != "", "CUDA "+l.Version), when(l.OwnVersion != "", "version "+l.OwnVersion),
		when(l.Release != "", "driver "+l.Release), "via "+l.Via)
	p.items("", l.Path)
}

// write shows a GPU. If an earlier one is of the same kind, it shows only what differs.
func (d device) write(p *page, earlier []device) {
	p.heading(d.title())
	p.row("UUID", d.UUID)
	p.row("PCI address", d.PCIAddress)
	free := ""
	if d.FreeMemory != nil {
		free = mebibytes(*d.FreeMemory) + " free"
	}
	for _, e := range earlier {
		if d.Name == e.Name && d.Capability == e.Capability && maps.Equal(d.Attributes, e.Attributes) && maps.Equal(d.Features, e.Features) {
			p.items("memory", mebibytes(d.Memory), free)
			p.row("the rest", fmt.Sprintf("as GPU %d", e.Ordinal))
			return
		}
	}

	a := d.Attributes
	size := func(key string) string { return inBytes(a[key]) }
	shape := func(prefix string, axes ...string) string {
		for i, axis := range axes {
			axes[i] = strconv.Itoa(a[prefix+axis])
		}
		return strings.Join(axes, "x")
	}
	f := fmt.Sprintf
	p.items("architecture", "compute capability "+d.Capability, "sm_"+strings.ReplaceAll(d.Capability, ".", ""))
	p.items("processors", f("%d SMs at %d MHz", a["multiprocessors"], a["clock_khz"]/1000), when(d.Cores > 0, f("%d cores", d.Cores)),
		f("%d copy engines", a["copy_engines"]))
	p.items("memory", mebibytes(d.Memory), free, size("l2_cache_bytes")+" L2", size("constant_memory_bytes")+" constant")
	p.items("memory bus", f("%d bits at %d MHz", a["memory_bus_bits"], a["memory_clock_khz"]/1000),
		f("at most %.0f GB/s", 2*float64(a["memory_clock_khz"])*float64(a["memory_bus_bits"])/8e6))
	p.items("each SM", f("%d threads", a["max_threads_per_multiprocessor"]), f("%d blocks", a["max_blocks_per_multiprocessor"]),
		f("%d registers", a["registers_per_multiprocessor"]), size("shared_bytes_per_multiprocessor")+" shared")
	p.items("each block", f("%d threads in warps of %d", a["max_threads_per_block"], a["warp_size"]), f("%d registers", a["registers_per_block"]),
		f("%s shared (%s by opting in)", size("shared_bytes_per_block"), size("shared_bytes_per_block_opt_in")))
	p.items("largest shape", "block "+shape("max_block_", "x", "y", "z"), "grid "+shape("max_grid_", "x", "y", "z"))
	if a["max_texture_1d_x"] > 0 {
		p.items("textures", shape("max_texture_1d_", "x"), shape("max_texture_2d_", "x", "y"), shape("max_texture_3d_", "x", "y", "z"),
			"aligned to "+size("texture_alignment_bytes"))
	}
	mode := map[int]string{cu.ComputeModeDefault: "shared", cu.ComputeModeProhibited: "prohibited", cu.ComputeModeExclusiveProcess: "exclusive to one process"}
	p.items("mode", cmp.Or(mode[a["compute_mode"]], f("compute mode %d", a["compute_mode"])), "ECC "+onOff(a["ecc"]), "watchdog "+onOff(a["watchdog"]),
		when(a["integrated"] != 0, "integrated"), when(a["tcc"] != 0, "TCC"))

	var has, lacks []string
	for _, feature := range features {
		has = append(has, when(d.Features[feature.key], feature.label))
		lacks = append(lacks, when(!d.Features[feature.key], feature.label))
	}
	p.items("has", has...)
	p.items("lacks", lacks...)
}

func writePeers(p *page, devices []device) {
	if len(devices) < 2 {
		return
	}
	p.heading("Peer access, from each row's kernels to each column's memory")
	top := ""
	for _, to := range devices {
		top += fmt.Sprintf("%5d", to.Ordinal)
	}
	p.line("  %-6s%s", "", p.paint(dim, top))
	for _, from := range devices {
		cells := ""
		for _, to := range devices {
			cells += fmt.Sprintf("%5s", cmp.Or(when(from.Ordinal == to.Ordinal, "-"), when(slices.Contains(from.Peers, to.Ordinal), "yes"), "no"))
		}
		p.line("  %s%s", p.paint(dim, fmt.Sprintf("GPU %-2d", from.Ordinal)), cells)
	}
}

func onOff(flag int) string { return cmp.Or(when(flag != 0, "on"), "off") }

func mebibytes(n int64) string { return fmt.Sprintf("%d MiB", n>>20) }
