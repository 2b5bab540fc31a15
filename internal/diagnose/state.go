package diagnose

import (
	"fmt"
	"slices"
	"strings"
)

// State is what NVML says about a GPU at one moment. What it does not report, for this GPU or
// to this user, is nil.
type State struct {
	Link      *Link      `json:"pcie,omitempty"`
	Throttles *Throttles `json:"throttling,omitempty"`
	ECC       *ECCErrors `json:"ecc_errors,omitempty"`
	MIG       *bool      `json:"mig_enabled,omitempty"`
	Memory    *MemoryUse `json:"memory,omitempty"`

	// Processes lists those that hold memory, the largest first.
	Processes *List[Process] `json:"processes,omitempty"`

	ClockMHz       *int `json:"clock_mhz,omitempty"` // of the SMs
	Celsius        *int `json:"temperature_celsius,omitempty"`
	Milliwatts     *int `json:"power_milliwatts,omitempty"`
	MilliwattLimit *int `json:"power_limit_milliwatts,omitempty"`
}

// Link is a PCIe link as it is now, and the most that the GPU and its slot allow together.
type Link struct {
	Generation    int `json:"generation"`
	Width         int `json:"width"`
	MaxGeneration int `json:"max_generation"`
	MaxWidth      int `json:"max_width"`

	// GPUGeneration is the most that the GPU allows in any slot, or 0 if that is not known.
	GPUGeneration int `json:"gpu_max_generation,omitempty"`
}

// Throttles lists the reasons for which a GPU's clocks are lowered. It may be empty.
type Throttles = List[Throttle]

// A Throttle is one such reason.
type Throttle string

// The reasons.
const (
	Idle             Throttle = "idle"
	ClocksSet        Throttle = "application_clocks"
	PowerCap         Throttle = "power_cap"
	SyncBoost        Throttle = "sync_boost"
	DisplayClock     Throttle = "display_clock"
	Temperature      Throttle = "temperature"
	HardwareSlowdown Throttle = "hardware_slowdown"
	HardwareThermal  Throttle = "hardware_temperature"
	PowerBrake       Throttle = "power_brake"
)

func (t Throttle) String() string { return strings.ReplaceAll(string(t), "_", " ") }

// isFault reports whether a healthy GPU in a healthy machine never has this reason.
func (t Throttle) isFault() bool {
	return t == Temperature || t == HardwareSlowdown || t == HardwareThermal || t == PowerBrake
}

// ECCErrors counts the memory errors since the driver was loaded.
type ECCErrors struct {
	Corrected   uint64 `json:"corrected"`
	Uncorrected uint64 `json:"uncorrected"`
}

// MemoryUse is the memory of all processes together. What the driver reserves is in neither number.
type MemoryUse struct {
	Used int64 `json:"used_bytes"`
	Free int64 `json:"free_bytes"`
}

// A Process holds memory on a GPU.
type Process struct {
	PID    int    `json:"pid"`            // in a container, this may be the host's number for it
	Name   string `json:"name,omitempty"` // of its program, without a directory
	Memory int64  `json:"memory_bytes,omitempty"`
}

func (p Process) String() string {
	text := strings.TrimSpace(fmt.Sprintf("%d %s", p.PID, p.Name))
	if p.Memory > 0 {
		text += fmt.Sprintf(" (%d MiB)", p.Memory>>20)
	}
	return text
}

// Warnings returns what makes the GPU with this ordinal slow, full or unreliable.
func (s State) Warnings(ordinal int) (warnings []Problem) {
	add := func(id, what, remedy string, details ...string) {
		warnings = append(warnings, problem(id, fmt.Sprintf("GPU %d %s.", ordinal, what), remedy, details...))
	}
	// The generation is not judged, since every GPU lowers it when idle.
	if l := s.Link; l != nil && l.Width < l.MaxWidth {
		add("pcie_narrow", fmt.Sprintf("uses %d of %d PCIe lanes, which slows its copies", l.Width, l.MaxWidth),
			"Look again under load, since some GPUs narrow an idle link. If it stays, reseat the card, or try a slot that shares no lanes.")
	}
	if s.Throttles != nil {
		if i := slices.IndexFunc(*s.Throttles, Throttle.isFault); i >= 0 {
			add("throttled", fmt.Sprintf("has lowered its clocks to protect itself (%v)", (*s.Throttles)[i]), "Check its cooling and its power supply.")
		}
	}
	if e := s.ECC; e != nil && e.Uncorrected > 0 {
		add("ecc_errors", fmt.Sprintf("has had memory errors that could not be corrected (%d)", e.Uncorrected),
			"Stop its work and reset it, which retires the bad memory. If they come back, replace the card.")
	}
	if m := s.Memory; m != nil && m.Free < (m.Used+m.Free)/20 {
		var holders []string
		if s.Processes != nil {
			for _, p := range *s.Processes {
				holders = append(holders, "process "+p.String())
			}
		}
		add("memory_full", fmt.Sprintf("has only %d MiB of memory free", m.Free>>20),
			"Stop a process that holds it, or use another GPU. Processes of other containers may not be listed.", holders...)
	}
	return warnings
}
