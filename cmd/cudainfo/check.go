package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async/tile"
	"github.com/purecuda/purecuda/internal/diagnose"
)

type status string

const (
	pass status = "pass"
	fail status = "fail"
	skip status = "skip"
)

type outcome struct {
	Name   string `json:"name"`
	Status status `json:"status"`
	Detail string `json:"detail"` // what was done, or why not
}

type checkup struct {
	subject
	Passed bool                   `json:"passed"` // none failed
	Checks diagnose.List[outcome] `json:"checks"`
}

// A check does something and verifies the result. An error that matches
// [errors.ErrUnsupported] is the reason for a skip.
type check struct {
	name  string
	does  string
	needs string // a feature
	run   func(*rig, context.Context) error
}

const opening = "driver" // the name of the first check, which opens the GPU

// checks ends with the optional libraries, so that a crash in one hides the least.
func checks() []check {
	return []check{
		{"cached memory", "zeroed, also when it is reused", "", (*rig).checkCache},
		{"device memory", "written, changed by a kernel, read back", "", memoryOf(alloc.DeviceMemory)},
		{"pinned memory", "a kernel changed it in place", "mapped_host_memory", memoryOf(alloc.PinnedMemory)},
		{"managed memory", "a kernel changed it in place", "managed_memory", memoryOf(alloc.ManagedMemory)},
		{"registered memory", "a kernel changed a Go slice in place", "host_register", (*rig).checkRegistered},
		{"pool memory", "from the driver's stream-ordered pool", "pools", (*rig).checkPool},
		{"copies", "up, across and down, from 4 bytes to megabytes", "", (*rig).checkCopies},
		{"pipeline", "copies in the background", "", (*rig).checkPipeline},
		{"peer copy", "to another GPU and back", "", (*rig).checkPeers},
		{"kernel", "compiled from PTX, launched, every result right", "", (*rig).checkKernel},
		{"graph", "captured once, replayed twice", "", (*rig).checkGraph},
		{"tiles", "copy, transpose and reduce with plain loads", "", tilesBy(tile.Plain)},
		{"tiles by cp.async", "copy, transpose and reduce", "cp_async", tilesBy(tile.Pipelined)},
		{"tiles by bulk copy", "copy, transpose and reduce", "bulk_tensor_copies", tilesBy(tile.Bulk)},
		{"sharing by handle", "a child process read and wrote it", "ipc", (*rig).checkShareByHandle},
		{"sharing by file", "a child process read and wrote it", "vmm", (*rig).checkShareByFile},
		{"libcudart", "its memory and copies work with ours", "", (*rig).checkRuntime},
		{"NVRTC", "compiled a kernel, which ran right", "", (*rig).checkNVRTC},
	}
}

func (t tool) check() checkup {
	s, j := t.choose(checkJob)
	c := checkup{subject: s, Passed: true}
	var err error
	if s.Device == nil {
		err = errors.New(s.Problems[0].Summary)
	} else {
		c.Checks, err = supervise[[]outcome](j, t.err.progress)
	}
	c.complete(err)
	return c
}

// complete lists the checks that gave no outcome. The first of them is where err arose.
func (c *checkup) complete(err error) {
	names := []string{opening}
	for _, check := range checks() {
		names = append(names, check.name)
	}
	if done := len(c.Checks); err != nil && done < len(names) {
		c.Checks = append(c.Checks, outcome{names[done], fail, err.Error()})
		for _, name := range names[done+1:] {
			c.Checks = append(c.Checks, outcome{name, skip, fmt.Sprintf("not run, because %q failed", names[done])})
		}
	}
	if b := (*breakdown)(nil); errors.As(err, &b) {
		c.Problems = append(c.Problems, stopped(err))
	}
	c.Passed = err == nil && c.count(fail) == 0
}

func (j job) check(outcomes *[]outcome, begin voice) error {
	begin("opening the GPU")
	r, err := j.rig()
	if err != nil {
		return err
	}
	defer r.dev.Close()
	*outcomes = []outcome{{opening, pass, fmt.Sprintf("opened the GPU; CUDA %v, compute capability %v", r.info.Driver, r.info.Capability)}}
	return r.runAll(checks(), outcomes, begin)
}

func (r *rig) runAll(checks []check, outcomes *[]outcome, begin voice) error {
	has := featuresOf(r.info)
	for _, c := range checks {
		begin("checking " + c.name)
		var err error
		if c.needs != "" && !has[c.needs] {
			err = skipped("this GPU or system lacks the feature " + c.needs)
		} else {
			err = c.run(r, context.Background())
		}
		switch {
		case err == nil:
			*outcomes = append(*outcomes, outcome{c.name, pass, c.does})
		case errors.Is(err, errors.ErrUnsupported):
			*outcomes = append(*outcomes, outcome{c.name, skip, err.Error()})
		case r.dev.Health() != nil: // nothing more can run
			return err
		default:
			*outcomes = append(*outcomes, outcome{c.name, fail, err.Error()})
		}
	}
	return nil
}

// skipped is the reason for a skip.
type skipped string

func (s skipped) Error() string { return string(s) }
func (skipped) Unwrap() error   { return errors.ErrUnsupported }

func (c checkup) count(s status) (n int) {
	for _, o := range c.Checks {
		if o.Status == s {
			n++
		}
	}
	return n
}

func (c checkup) ok() bool { return c.Passed }

func (c checkup) write(p *page) {
	c.writeTitle(p, "check")
	shown := c.Checks
	if c.Device == nil { // the rest were skipped, for the one reason
		p.line("")
		shown = shown[:min(1, len(shown))]
	}
	colours := map[status]colour{pass: green, fail: red, skip: yellow}
	for _, o := range shown {
		p.hang(fmt.Sprintf("  %s  %-20s", p.paint(colours[o.Status], string(o.Status)), o.Name), 28, strings.Fields(o.Detail))
	}
	p.problems("Problem", red, c.Problems)
	p.verdict(c.Passed, fmt.Sprintf("%d passed, %d failed, %d skipped%s.", c.count(pass), c.count(fail), c.count(skip), when(c.Simulated, ", on the simulator")))
}
