package sim

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"os"
	"sync"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/interp"
	"github.com/purecuda/purecuda/internal/ptx"
)

// DefaultKernelTimeout is how long an interpreted kernel may run unless the Config says otherwise.
const DefaultKernelTimeout = time.Minute

// interpret copies the arguments of a checked launch, and returns the work that runs its PTX.
func (s *Sim) interpret(f *function, grid Grid, l *calls.Launch) (*work, error) {
	if f.module.source == nil {
		return nil, explain(cu.ErrorNotSupported, noMachineCode, f.name)
	}
	if f.code == nil {
		code, err := interp.Compile(f.module.source, f.decl, func(v *ptx.Variable) uint64 {
			if r := f.module.storage[v]; r != nil {
				return r.base
			}
			return 0
		})
		if err != nil {
			return nil, explain(cu.ErrorNotSupported, "%v; run it on a GPU, or give it a Go function with cudatest.Kernel", err)
		}
		f.code = code
	}
	launch := interp.Launch{
		Grid: grid.Blocks, Block: grid.Threads, Cluster: grid.Cluster, Shared: grid.Shared, Cooperative: l.Cooperative,
		Multiprocessors: f.ctx.dev.attrs[cu.DeviceAttributeMultiprocessorCount],
		Resident:        f.resident(int(volume(l.Block)), int(l.Shared)),
		Output:          kernelOutput{cmp.Or[io.Writer](s.cfg.Output, os.Stdout)},
		Seed:            s.cfg.Seed, NoRaceChecks: s.cfg.NoRaceChecks,
		Stop: f.ctx.faulted, Timeout: cmp.Or(s.cfg.KernelTimeout, DefaultKernelTimeout),
	}
	w := &work{what: "kernel " + ptx.DisplayName(f.name), module: f.module, interpreted: true}
	memory := kernelMemory{sim: s, ctx: f.ctx, marksBefore: s.marks.count}
	for _, arg := range l.Args {
		launch.Args = append(launch.Args, bytes.Clone(arg))
		for ; len(arg) >= pointerSize; arg = arg[pointerSize:] {
			if r := memory.addArgument(binary.LittleEndian.Uint64(arg)); r != nil {
				w.regions = append(w.regions, r)
			}
		}
	}
	code := f.code
	w.run = func(o *op) error {
		run := launch
		run.Device = &kernelDevice{memory, o}
		return s.report(code.Run(&run))
	}
	return w, nil
}

// kernelOutput keeps the lines of kernels that run at once apart.
type kernelOutput struct{ io.Writer }

var printing sync.Mutex

func (o kernelOutput) Write(text []byte) (int, error) {
	printing.Lock()
	defer printing.Unlock()
	return o.Writer.Write(text)
}

// report records what a kernel did wrong, and returns its fault.
func (s *Sim) report(race, fault *interp.Error) error {
	if race == nil && fault == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range []*interp.Error{race, fault} {
		if e != nil && e.Mistake && len(s.violations) < maxViolations {
			s.violations = append(s.violations, e)
		}
	}
	if fault == nil {
		return nil
	}
	return explain(fault.Code, "%s", fault.Message)
}

// StopKernels faults every context in which an interpreted kernel runs for
// longer than grace, until done is closed. It returns what it stopped.
func (s *Sim) StopKernels(grace time.Duration, done <-chan struct{}) (stopped []string) {
	ticker := time.NewTicker(grace)
	defer ticker.Stop()
	for before := map[*op]bool{}; ; {
		now := map[*op]bool{}
		s.mu.Lock()
		for _, o := range s.busyOps() {
			if now[o] = true; before[o] && o.running && o.interpreted && o.stream.ctx.err == nil {
				o.stream.ctx.fail(explain(cu.ErrorLaunchTimeout, "%s was still running at the end of the test", o.what))
				stopped = append(stopped, o.what)
			}
		}
		s.mu.Unlock()
		before = now
		select {
		case <-ticker.C:
		case <-done:
			return stopped
		}
	}
}

// busyOps returns the work at the head of every stream that has any.
func (s *Sim) busyOps() (ops []*op) {
	for _, d := range s.devices {
		if d.primary == nil {
			continue
		}
		for st := range d.primary.busy {
			if len(st.queue) > 0 {
				ops = append(ops, st.queue[0])
			}
		}
	}
	return ops
}
