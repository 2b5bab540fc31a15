package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/diagnose"
)

type problems = diagnose.List[diagnose.Problem]

type report struct {
	header
	Simulated bool     `json:"simulated"`
	Usable    bool     `json:"usable"` // exactly when there are no problems
	Problems  problems `json:"problems"`
	Warnings  problems `json:"warnings"`

	Machine   *diagnose.Machine               `json:"machine,omitempty"`
	Libraries diagnose.List[diagnose.Library] `json:"libraries"`
	Devices   diagnose.List[device]           `json:"devices"`
}

func (r report) ok() bool { return r.Usable }

func (t tool) job(kind jobKind) job {
	return job{Kind: kind, Simulate: t.simulate, Timeout: t.timeout, Device: t.device, Memory: t.memory, Root: t.root}
}

func (t tool) report() report {
	j := t.job(probeJob)
	j.Confined = t.name == "" && !t.simulate // check and bench use the GPU as any program does
	r, confined := t.probe(j)
	if confined && r.failsWithoutCause() {
		// The seccomp filter itself may be the cause. Trying without it is safe, since the modules
		// and the main device nodes exist already.
		j.Confined = false
		r, _ = t.probe(j)
	}
	return r
}

// failsWithoutCause reports whether CUDA fails although nothing seems to be missing from the machine.
func (r report) failsWithoutCause() bool {
	return slices.ContainsFunc(r.Problems, func(p diagnose.Problem) bool {
		return p.ID == "driver_failed" || p.ID == "uvm_stale" || p.ID == "device_does_not_open" ||
			p.ID == "no_gpu" && r.Machine.KernelModule != ""
	})
}

func (t tool) probe(j job) (r report, confined bool) {
	f, err := supervise[findings](j, t.err.progress)
	r = report{
		header: newHeader("report"), Simulated: t.simulate, Devices: f.Devices,
		Problems: f.Problems(), Warnings: f.Warnings(),
	}
	if f.Machine.OS != "" {
		r.Machine = &f.Machine
	}
	if f.Driver.Name != "" {
		r.Libraries = append([]diagnose.Library{f.Driver}, f.Optional...)
	}
	for _, d := range r.Devices {
		if d.State != nil {
			r.Warnings = append(r.Warnings, d.State.Warnings(d.Ordinal)...)
		}
	}

	switch {
	case err != nil && f.Started:
		p := jobProblem(err)
		r.Warnings = append(r.Warnings, diagnose.Problem{
			ID: "optional_library_breaks", Summary: p.Summary, Details: p.Details,
			Remedy: "Reinstall that library. Only programs that use it are affected.",
		})
	case err != nil:
		r.Problems = append(r.Problems, jobProblem(err))
	}
	if len(r.Problems) == 0 {
		r.reportUnusableDevices(t.device, f.Candidates)
	}
	r.Usable = len(r.Problems) == 0
	return r, f.Confined
}

// reportUnusableDevices records the selected GPUs that cannot be used: as problems if that is all of
// them, and otherwise as warnings.
func (r *report) reportUnusableDevices(id string, candidates []string) {
	var closed problems
	for _, d := range r.Devices {
		if d.Attributes["compute_mode"] == cu.ComputeModeProhibited {
			closed = append(closed, diagnose.Problem{
				ID: "compute_prohibited", Summary: fmt.Sprintf("The compute mode of GPU %d forbids all use.", d.Ordinal),
				Remedy: fmt.Sprintf("Run sudo nvidia-smi -i %s -c DEFAULT.", d.UUID),
			})
		} else if d.Error != "" {
			closed = append(closed, diagnose.Problem{
				ID: "device_does_not_open", Summary: fmt.Sprintf("GPU %d cannot be opened.", d.Ordinal),
				Remedy: "See with nvidia-smi whether other processes hold it or fill its memory.", Details: []string{d.Error},
			})
		}
	}
	switch len(r.Devices) {
	case 0:
		r.Problems = problems{{
			ID: "no_such_device", Summary: fmt.Sprintf("There is no GPU %q.", id),
			Remedy: "Give -device the ordinal, UUID or PCI address of a GPU that this process sees.", Details: candidates,
		}}
	case len(closed):
		r.Problems = closed
	default:
		r.Warnings = append(r.Warnings, closed...)
	}
}

// jobProblem explains why a job did not finish.
func jobProblem(err error) diagnose.Problem {
	var b *crashError
	switch {
	case !errors.As(err, &b):
		return diagnose.Problem{
			ID: "operation_failed", Summary: "An operation on the GPU failed.",
			Remedy: "Run cudainfo check to see what works.", Details: []string{err.Error()},
		}
	case b.hung:
		return diagnose.Problem{
			ID: "driver_hangs", Summary: fmt.Sprintf("CUDA hangs while %s: %s.", b.step, b.how),
			Remedy: "Look for Xid lines in the kernel log (dmesg), then reset the GPU or reboot. " +
				"If the machine is only slow, raise -timeout and enable nvidia-persistenced.",
			Details: b.output,
		}
	}
	return diagnose.Problem{
		ID: "driver_crashes", Summary: fmt.Sprintf("CUDA crashes while %s: %s.", b.step, b.how),
		Remedy:  "Make sure that all the driver's libraries are of one release and that LD_PRELOAD replaces none, then reinstall the driver.",
		Details: b.output,
	}
}

// deviceHeader is the common start of the documents about one GPU: those of check and bench.
type deviceHeader struct {
	header
	Simulated bool      `json:"simulated"`
	Device    *deviceID `json:"device,omitempty"`
	Problems  problems  `json:"problems"`
}

type deviceID struct {
	Ordinal int    `json:"ordinal"`
	Name    string `json:"name"`
	UUID    string `json:"uuid"`
}

// choose selects the GPU for a job. If there is none, the header's problems say why.
func (t tool) choose(kind jobKind) (deviceHeader, job) {
	if t.device == "" {
		t.device = "0"
	}
	r, j := t.report(), t.job(kind)
	s := deviceHeader{header: newHeader(string(kind)), Simulated: t.simulate, Problems: r.Problems}
	if r.Usable {
		d := r.Devices[0]
		s.Device, j.Ordinal = &deviceID{d.Ordinal, d.Name, d.UUID}, d.Ordinal
	}
	return s, j
}

func (s deviceHeader) writeTitle(p *page, command string) {
	p.title("cudainfo "+command, s.Tool, s.Simulated)
	if d := s.Device; d != nil {
		p.heading(fmt.Sprintf("GPU %d: %s", d.Ordinal, d.Name))
	}
}
