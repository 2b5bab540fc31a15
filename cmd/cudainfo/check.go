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
	Detail string `json:"detail"` // what was checked, or why it failed or was skipped
}

// checkResult is the document that cudainfo check prints.
type checkResult struct {
	deviceHeader
	Passed bool                   `json:"passed"` // none failed
	Checks diagnose.List[outcome] `json:"checks"`
}

// A check uses one feature and verifies the result. If its error matches
// [errors.ErrUnsupported], it is skipped and does not fail.
type check struct {
	name  string
	does  string // shown when it passes
	needs string // the key of a feature that the GPU must have, or ""
	run   func(*session, context.Context) error
}

const openCheckName = "driver" // the name of the first check, which opens the GPU

// checks lists the checks in order. The optional libraries come last, so that a crash in
// one of them does not keep the other checks from running.
func checks() []check {
	return []check{
		{"cached memory", "zeroed, also when it is reused", "", (*session).checkCache},
		{"device memory", "written, changed by a kernel, read back", "", memoryOf(alloc.DeviceMemory)},
		{"pinned memory", "a kernel changed it in place", "mapped_host_memory", memoryOf(alloc.PinnedMemory)},
		{"managed memory", "a kernel changed it in place", "managed_memory", memoryOf(alloc.ManagedMemory)},
		{"registered memory", "a kernel changed a Go slice in place", "host_register", (*session).checkRegistered},
		{"pool memory", "from the driver's stream-ordered pool", "pools", (*session).checkPool},
		{"copies", "up, across and down, from 4 bytes to megabytes", "", (*session).checkCopies},
		{"pipeline", "copies in the background", "", (*session).checkPipeline},
		{"peer copy", "to another GPU and back", "", (*session).checkPeers},
		{"kernel", "compiled from PTX, launched, every result right", "", (*session).checkKernel},
		{"graph", "captured once, replayed twice", "", (*session).checkGraph},
		{"tiles", "copy, transpose and reduce with plain loads", "", tilesBy(tile.Plain)},
		{"tiles by cp.async", "copy, transpose and reduce", "cp_async", tilesBy(tile.Pipelined)},
		{"tiles by bulk copy", "copy, transpose and reduce", "bulk_tensor_copies", tilesBy(tile.Bulk)},
		{"sharing by handle", "a child process read and wrote it", "ipc", (*session).checkShareByHandle},
		{"sharing by file", "a child process read and wrote it", "vmm", (*session).checkShareByFile},
		{"libcudart", "its memory and copies work with ours", "", (*session).checkRuntime},
		{"NVRTC", "compiled a kernel, which ran right", "", (*session).checkNVRTC},
		{"NVML", "it starts, and knows the GPU", "", (*session).checkNVML},
		{"cuBLAS", "multiplied matrices, every result right", "", (*session).checkCUBLAS},
		{"NCCL", "an all-reduce with one rank", "", (*session).checkNCCL},
	}
}

func (t tool) check() checkResult {
	s, j := t.choose(checkJob)
	c := checkResult{deviceHeader: s, Passed: true}
	var err error
	if s.Device == nil {
		err = errors.New(s.Problems[0].Summary)
	} else {
		c.Checks, err = supervise[[]outcome](j, t.err.progress)
	}
	c.complete(err)
	return c
}

// complete adds outcomes for the checks that err kept from finishing: the first has failed,
// and the others are skipped.
func (c *checkResult) complete(err error) {
	names := []string{openCheckName}
	for _, check := range checks() {
		names = append(names, check.name)
	}
	if done := len(c.Checks); err != nil && done < len(names) {
		c.Checks = append(c.Checks, outcome{names[done], fail, err.Error()})
		for _, name := range names[done+1:] {
			c.Checks = append(c.Checks, outcome{name, skip, fmt.Sprintf("not run, because %q failed", names[done])})
		}
	}
	if b := (*crashError)(nil); errors.As(err, &b) {
		c.Problems = append(c.Problems, jobProblem(err))
	}
	c.Passed = err == nil && c.count(fail) == 0
}

func (j job) check(outcomes *[]outcome, begin progressFunc) error {
	begin("opening the GPU")
	r, err := j.session()
	if err != nil {
		return err
	}
	defer r.dev.Close()
	*outcomes = []outcome{{openCheckName, pass, fmt.Sprintf("opened the GPU; CUDA %v, compute capability %v", r.info.Driver, r.info.Capability)}}
	return r.runAll(checks(), outcomes, begin)
}

func (r *session) runAll(checks []check, outcomes *[]outcome, begin progressFunc) error {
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

// skipped is an error that skips a check. Its text says why.
type skipped string

func (s skipped) Error() string { return string(s) }
func (skipped) Unwrap() error   { return errors.ErrUnsupported }

func (c checkResult) count(s status) (n int) {
	for _, o := range c.Checks {
		if o.Status == s {
			n++
		}
	}
	return n
}

func (c checkResult) ok() bool { return c.Passed }

func (c checkResult) write(p *page) {
	c.writeTitle(p, "check")
	shown := c.Checks
	if c.Device == nil { // no GPU was opened, so the other checks need not be listed
		p.line("")
		shown = shown[:min(1, len(shown))]
	}
	colours := map[status]colour{pass: green, fail: red, skip: yellow}
	for _, o := range shown {
		p.wrap(fmt.Sprintf("  %s  %-20s", p.paint(colours[o.Status], string(o.Status)), o.Name), 28, strings.Fields(o.Detail))
	}
	p.problems("Problem", red, c.Problems)
	p.verdict(c.Passed, fmt.Sprintf("%d passed, %d failed, %d skipped%s.", c.count(pass), c.count(fail), c.count(skip), when(c.Simulated, ", on the simulator")))
}
