package sim

import (
	"slices"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/codeimage"
	"github.com/purecuda/purecuda/internal/ptx"
)

type module struct {
	owned
	source    *ptx.Checked              // nil if the image has no PTX for this device
	binary    *codeimage.Contents       // what a cubin has, if that is known
	storage   map[*ptx.Variable]*region // every .global and .const variable, those in functions too
	globals   map[string]*region        // those declared outside functions, by name
	functions map[string]cu.Function
	queued    int // launches
	unloaded  bool
}

func (*module) count(n *Objects) { n.Modules++ }

func (m *module) discard(s *Sim) {
	m.unloaded = true
	for _, r := range m.storage {
		s.dropRegion(r)
	}
	for _, h := range m.functions {
		delete(s.objects, uintptr(h))
	}
}

// ModuleLoadData implements [calls.Modules].
func (s *Sim) ModuleLoadData(c cu.Context, image []byte) (h cu.Module, log string, err error) {
	x, err := s.enter("cuModuleLoadData", c)
	defer s.leave()
	if err != nil {
		return 0, "", err
	}
	if len(image) == 0 || image[len(image)-1] != 0 {
		return 0, "", s.violate(cu.ErrorInvalidValue, "the image does not end in a zero byte")
	}
	m := &module{owned: owned{x}, storage: map[*ptx.Variable]*region{}, globals: map[string]*region{}, functions: map[string]cu.Function{}}
	s.unlocked(func() { log, err = s.readImage(m, image) })
	if err == nil {
		err = x.err
	}
	if err != nil {
		return 0, log, err
	}
	if m.source == nil {
		return cu.Module(s.add(m)), "", nil
	}
	if err := s.allocateVariables(m); err != nil {
		m.discard(s)
		return 0, "", err
	}
	return cu.Module(s.add(m)), "", nil
}

// readImage fills in m's source or binary from an image that ends in a zero byte.
func (s *Sim) readImage(m *module, image []byte) (log string, err error) {
	d := m.ctx.dev
	var text string
	switch codeimage.KindOf(image) {
	case codeimage.Cubin, codeimage.Fatbin:
		im, err := codeimage.Read(image[:len(image)-1])
		if err != nil {
			return "", cu.ErrorInvalidImage
		}
		if im.ForOtherGPUs(d.arch()) {
			return "", explain(cu.ErrorNoBinaryForGpu, "it is %v", im)
		}
		if text = im.PTXFor(d.arch()); text == "" {
			m.binary = im.Contents(d.arch())
			// A GPU would run the cubin. PTX beside it is the same code in a form that can be interpreted.
			if source, _, err := s.compile(d, im.AnyPTXFor(d.arch())); err == nil {
				m.source = source
			}
			return "", nil
		}
	default:
		text, _, _ = strings.Cut(string(image), "\x00")
		if _, isPTX := ptx.ParseHeader(text); !isPTX {
			return "", cu.ErrorInvalidImage
		}
	}
	m.source, log, err = s.compile(d, text)
	return log, err
}

// ModuleUnload implements [calls.Modules]. It never waits.
func (s *Sim) ModuleUnload(c cu.Context, h cu.Module) error {
	m, err := enterWith[*module](s, "cuModuleUnload", c, "module", uintptr(h))
	defer s.leave()
	if err != nil {
		return err
	}
	busy := m.queued > 0
	for _, r := range m.storage {
		busy = busy || r.queued > 0
	}
	s.remove(uintptr(h))
	if busy {
		return s.violate(cu.ErrorIllegalState, "module %#x is unloaded while queued work still uses it", uintptr(h))
	}
	return nil
}

// ModuleGetFunction implements [calls.Modules].
func (s *Sim) ModuleGetFunction(c cu.Context, h cu.Module, name string) (cu.Function, error) {
	m, err := enterWith[*module](s, "cuModuleGetFunction", c, "module", uintptr(h))
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if f, ok := m.functions[name]; ok {
		return f, nil
	}
	f := &function{owned: m.owned, module: m, name: name, kernel: s.cfg.Kernels[name]}
	switch {
	case m.source != nil:
		if f.decl = m.source.Function(name); f.decl == nil || !f.decl.Kernel || f.decl.Body == nil {
			return 0, cu.ErrorNotFound
		}
		f.entry = newEntry(m.source, f.decl)
	case m.binary != nil && !isLoadable(m.binary, name):
		return 0, cu.ErrorNotFound
	case f.kernel == nil:
		return 0, explain(cu.ErrorNotFound, noMachineCode, name)
	default:
		f.entry = &entry{params: f.kernel.layout()}
		if declared := m.binary.Kernel(name); declared != nil {
			f.threads = declared.Threads
			if !slices.EqualFunc(f.params, declared.Params, func(v variable, p codeimage.Param) bool { return v.size == p.Size }) {
				return 0, s.violate(cu.ErrorInvalidValue, "the Go function for kernel %s has parameters of %v bytes, which its cubin does not", name, sizes(f.params))
			}
		}
	}
	if f.kernel != nil {
		if have, want := sizes(f.kernel.layout()), sizes(f.params); !slices.Equal(have, want) {
			return 0, s.violate(cu.ErrorInvalidValue, "the Go function for kernel %s has parameters of %v bytes, but its PTX has %v", name, have, want)
		}
	}
	f.attrs = f.defaultAttributes()
	m.functions[name] = cu.Function(s.add(f))
	return m.functions[name], nil
}

const noMachineCode = "the simulator cannot run the machine code of kernel %q: load PTX instead (nvcc -ptx), or give a Go function with cudatest.Kernel"

// isLoadable reports whether the driver finds a kernel in a cubin. It loads one
// that still needs linking, but then finds none of its kernels.
func isLoadable(c *codeimage.Contents, name string) bool {
	_, ok := c.Kernels[name]
	return ok && (!c.Relocatable || len(c.Imports) == 0)
}

func sizes(params []variable) []int {
	n := make([]int, len(params))
	for i, p := range params {
		n[i] = p.size
	}
	return n
}

// ModuleGetGlobal implements [calls.Modules].
func (s *Sim) ModuleGetGlobal(c cu.Context, h cu.Module, name string) (p cu.DevicePtr, size int, err error) {
	m, err := enterWith[*module](s, "cuModuleGetGlobal", c, "module", uintptr(h))
	defer s.leave()
	switch {
	case err != nil:
		return 0, 0, err
	case m.source == nil:
		return 0, 0, explain(cu.ErrorNotFound, "variables are read from PTX only, not from a cubin or fatbin")
	case m.globals[name] == nil:
		return 0, 0, cu.ErrorNotFound
	}
	return cu.DevicePtr(m.globals[name].base), m.globals[name].size, nil
}
