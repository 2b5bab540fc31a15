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
	if confined && r.unaccounted() {
		// The confinement itself may be the cause, and there is no module or main node left to make.
		j.Confined = false
		r, _ = t.probe(j)
	}
	return r
}

// unaccounted reports whether CUDA fails on a machine where all seems to be in place.
func (r report) unaccounted() bool {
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
	for _, l := range []diagnose.Library{f.Driver, f.Runtime, f.NVRTC} {
		if l.Name != "" {
			r.Libraries = append(r.Libraries, l)
		}
	}

	switch {
	case err != nil && f.Started:
		p := stopped(err)
		r.Warnings = append(r.Warnings, diagnose.Problem{
			ID: "optional_library_breaks", Summary: p.Summary, Details: p.Details,
			Remedy: "Reinstall that library. Only programs that use it are affected.",
		})
	case err != nil:
		r.Problems = append(r.Problems, stopped(err))
	}
	if len(r.Problems) == 0 {
		r.judgeDevices(t.device, f.Candidates)
	}
	r.Usable = len(r.Problems) == 0
	return r, f.Confined
}

// judgeDevices finds CUDA usable so long as one of the GPUs that were asked for is.
func (r *report) judgeDevices(id string, candidates []string) {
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

// stopped explains a job that did not reach its end.
func stopped(err error) diagnose.Problem {
	var b *breakdown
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

// subject is the start of a document about one GPU.
type subject struct {
	header
	Simulated bool     `json:"simulated"`
	Device    *chosen  `json:"device,omitempty"`
	Problems  problems `json:"problems"`
}

type chosen struct {
	Ordinal int    `json:"ordinal"`
	Name    string `json:"name"`
	UUID    string `json:"uuid"`
}

// choose finds the GPU for a job, or the reasons why there is none.
func (t tool) choose(kind jobKind) (subject, job) {
	if t.device == "" {
		t.device = "0"
	}
	r, j := t.report(), t.job(kind)
	s := subject{header: newHeader(string(kind)), Simulated: t.simulate, Problems: r.Problems}
	if r.Usable {
		d := r.Devices[0]
		s.Device, j.Ordinal = &chosen{d.Ordinal, d.Name, d.UUID}, d.Ordinal
	}
	return s, j
}

func (s subject) writeTitle(p *page, command string) {
	p.title("cudainfo "+command, s.Tool, s.Simulated)
	if d := s.Device; d != nil {
		p.heading(fmt.Sprintf("GPU %d: %s", d.Ordinal, d.Name))
	}
}
