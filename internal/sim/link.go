package sim

import (
	"fmt"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/codeimage"
	"github.com/purecuda/purecuda/internal/ptx"
)

// LinkComplete implements [calls.Modules]. It can link only PTX, and its result
// is PTX. Libraries are passed over, which is an error only if the PTX needs them.
func (s *Sim) LinkComplete(c cu.Context, inputs []calls.LinkInput) (image []byte, log string, err error) {
	x, err := s.enter("cuLinkComplete", c)
	defer s.leave()
	if err == nil {
		s.unlocked(func() { image, log, err = s.link(x.dev, inputs) })
	}
	return image, log, err
}

const cannotLink = "%s is machine code, which the simulator cannot link: use PTX (nvcc -ptx -rdc=true), or test on a GPU"

func (s *Sim) link(d *device, inputs []calls.LinkInput) (image []byte, log string, err error) {
	var modules []*ptx.Module
	var library string
	for _, in := range inputs {
		var text string
		switch in.Type {
		case cu.JitInputPtx:
			text = string(in.Data)
		case cu.JitInputLibrary:
			library = in.Name
			continue
		default:
			if im, err := codeimage.Read(in.Data); err == nil {
				text = im.PTXFor(d.arch())
			}
		}
		if text == "" {
			return nil, "", explain(cu.ErrorNotSupported, cannotLink, in.Name)
		}
		m, log, err := s.assemble(d, text)
		if err != nil {
			return nil, log, err
		}
		modules = append(modules, m.Module)
	}

	linked, err := linkModules(modules)
	switch {
	case err == nil:
		return []byte(linked.String()), "", nil
	case library != "":
		return nil, "", explain(cu.ErrorNotSupported, "%v, and "+cannotLink, err, library)
	}
	return nil, "simulated linker error: " + err.Error(), cu.ErrorInvalidSource
}

func linkModules(modules []*ptx.Module) (*ptx.Module, error) {
	linked, err := ptx.Link(modules...)
	if err != nil {
		return nil, err
	}
	checked, err := ptx.Check(linked)
	if err != nil {
		return nil, err
	}
	if names := checked.Unresolved(); len(names) > 0 {
		return nil, fmt.Errorf("undefined reference to '%s'", names[0])
	}
	return linked, nil
}
