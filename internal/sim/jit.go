package sim

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ptx"
	"github.com/purecuda/purecuda/internal/version"
)

// This file stands in for the driver's JIT compiler: it accepts and refuses
// the same PTX, and gives a module's variables their memory.

const maxConstant = 64 << 10 // bytes in a module

// jitError is a refusal by the JIT compiler, with its log.
func jitError(code cu.Result, format string, args ...any) (*ptx.Checked, string, error) {
	return nil, "simulated ptxas application ptx input, error: " + fmt.Sprintf(format, args...), code
}

// assemble reads PTX that may still need linking, and checks that it is for d.
func (s *Sim) assemble(d *device, text string) (m *ptx.Checked, log string, err error) {
	text, _, _ = strings.Cut(text, "\x00")
	header, _ := ptx.ParseHeader(text)
	if newest := newestPTX(s.cfg.DriverVersion); header.Version > newest {
		return jitError(cu.ErrorUnsupportedPtxVersion, "Unsupported .version %s; current version is '%s'", header.Version, newest)
	}
	parsed, err := ptx.Parse(text)
	if err == nil {
		m, err = ptx.Check(parsed)
	}
	if err != nil {
		return jitError(cu.ErrorInvalidPtx, "%v", err)
	}

	switch arch, _ := ptx.ParseArch(m.Target); {
	case arch.Number > d.arch():
		return jitError(cu.ErrorInvalidPtx, ".target %s is higher than this GPU's sm_%d", m.Target, d.arch())
	case !arch.CompilesFor(d.arch()):
		return jitError(cu.ErrorNoBinaryForGpu, ".target %s cannot run on sm_%d", m.Target, d.arch())
	case m.AddressSize == 32:
		return jitError(cu.ErrorInvalidPtx, "32-bit code (.address_size 32) is not supported")
	}
	return m, "", nil
}

// compile reads the PTX of a whole module, and checks that it can run on d.
func (s *Sim) compile(d *device, text string) (m *ptx.Checked, log string, err error) {
	if m, log, err = s.assemble(d, text); err != nil {
		return nil, log, err
	}
	// Unlike ptxas by itself, the driver allows static shared memory beyond 48 KiB.
	maxShared := int64(d.attrs[cu.DeviceAttributeMaxSharedMemoryPerBlockOptin])
	if names := m.Unresolved(); len(names) > 0 {
		return jitError(cu.ErrorInvalidPtx, "Unresolved extern function '%s'", names[0])
	}
	for f := range m.Functions() {
		if !f.Kernel {
			continue
		}
		if size := m.SharedLayout(f).Size; size > maxShared {
			return jitError(cu.ErrorInvalidPtx, "Entry function '%s' uses too much shared data (%#x bytes, %#x max)", f.Name, size, maxShared)
		}
	}
	var constant int64
	for _, v := range storedVariables(m) {
		if v.Space == ptx.Const {
			if constant = roundUp(constant, int64(v.Alignment())) + v.Size(); constant > maxConstant {
				return jitError(cu.ErrorInvalidPtx, "File uses too much global constant data (%#x max)", maxConstant)
			}
		}
	}
	return m, "", nil
}

// newestPTX is the highest version of PTX that a driver accepts.
func newestPTX(driver int) ptx.Version {
	major, minor := version.Major(driver), version.Minor(driver)
	if major == 12 && minor >= 6 {
		minor-- // CUDA 12.6 brought no new version
	}
	return ptx.Version(10*(major-4) + minor)
}

// storedVariables returns the variables that need device memory. Like the
// driver, it takes an .extern variable that nothing defines for a definition.
func storedVariables(m *ptx.Checked) []*ptx.Variable {
	var list []*ptx.Variable
	for v := range m.Variables() {
		if m.Variable(v.Name) == v {
			list = append(list, v)
		}
	}
	for f := range m.Functions() {
		for s := range f.Body.All() {
			if v, ok := s.(*ptx.Variable); ok && v.Space != ptx.Reg {
				list = append(list, v)
			}
		}
	}
	return slices.DeleteFunc(list, func(v *ptx.Variable) bool {
		return v.Space != ptx.Global && v.Space != ptx.Const || v.Size() == 0
	})
}

// allocateVariables gives a module's variables their memory and their initial values.
func (s *Sim) allocateVariables(m *module) error {
	variables := storedVariables(m.source)
	for _, v := range variables {
		if v.Size() > math.MaxInt {
			return cu.ErrorOutOfMemory
		}
		used, limit, kind := &m.ctx.dev.used, s.cfg.Memory, globalMemory
		if v.Managed() {
			used, limit, kind = &s.managed, s.cfg.Memory+s.cfg.PinnedMemory, managedMemory
		}
		r, err := s.allocateFrom(used, limit, kind, m.ctx, int(v.Size()))
		if err != nil {
			return err
		}
		m.storage[v] = r
		if m.source.Variable(v.Name) == v {
			m.globals[v.Name] = r
		}
	}

	for _, v := range variables {
		data, relocations, err := v.Data()
		if err != nil {
			return err
		}
		for _, r := range relocations {
			address := m.source.FunctionAddress(string(r.Symbol.Name))
			if target := m.storage[m.source.Referent(v, r.Symbol.Name)]; target != nil {
				address = target.base
			}
			r.Apply(data, address)
		}
		memory := m.storage[v].bytes()
		clear(memory[copy(memory, data):])
	}
	return nil
}
