package interp

import (
	"strconv"

	"github.com/purecuda/purecuda/internal/ptx"
)

// scope holds the names that a block, a function or a module declares.
type scope struct {
	outer     *scope
	variables map[string]*variable
	ranges    map[string]*variable // "%r<8>", under "%r"
	labels    map[string]*int32
	targets   map[string]*ptx.Targets
}

// variable is a declared name.
type variable struct {
	*ptx.Variable
	offset   uint64  // of a .local or .param variable, in the frame or among the kernel's parameters
	ofKernel bool    // it is a parameter of the kernel
	first    operand // a register's first row
	hasRows  bool    // registers get their rows when they are first used
}

func newScope(outer *scope) *scope {
	return &scope{outer, map[string]*variable{}, map[string]*variable{}, map[string]*int32{}, map[string]*ptx.Targets{}}
}

func (s *scope) declare(v *variable) {
	if v.Count > 0 {
		s.ranges[v.Name] = v
	} else {
		s.variables[v.Name] = v
	}
}

// variable returns the innermost variable of that name, or nil.
func (s *scope) variable(name string) *variable {
	for ; s != nil; s = s.outer {
		if v := s.variables[name]; v != nil {
			return v
		}
		for i := len(name) - 1; i > 0 && name[i] >= '0' && name[i] <= '9'; i-- {
			family := s.ranges[name[:i]]
			if n, err := strconv.Atoi(name[i:]); family != nil && err == nil && n < family.Count {
				s.variables[name] = &variable{Variable: family.Variable, offset: family.offset + uint64(n)*uint64(family.Size())}
				return s.variables[name]
			}
		}
	}
	return nil
}

// label returns where the place of a label will be, once the function is decoded.
func (d *decoder) label(o ptx.Operand) *int32 {
	name, _ := o.(ptx.Name)
	for s := d.scope; s != nil; s = s.outer {
		if place := s.labels[string(name)]; place != nil {
			return place
		}
	}
	d.refuse("there is no label %q", name)
	return nil
}

// localGap is the unused space between two variables in local memory.
const localGap = 16

// declare adds a variable of a function's body.
func (d *decoder) declare(decl *ptx.Variable) {
	v, size := &variable{Variable: decl}, uint64(decl.Size())*uint64(max(decl.Count, 1))
	switch decl.Space {
	case ptx.Param:
		v.offset = roundUp(d.paramsEnd, uint64(decl.Alignment()))
		d.paramsEnd = v.offset + size
	case ptx.Local:
		v.offset = d.fn.locals.add(decl.Name, size, max(decl.Alignment(), localGap), localGap)
	}
	d.scope.declare(v)
}

// formal declares a parameter or result of a device function.
func (d *decoder) formal(decl *ptx.Variable) argument {
	v := &variable{Variable: decl}
	d.scope.declare(v)
	if decl.Space != ptx.Reg {
		v.offset = d.fn.locals.add(decl.Name, uint64(decl.Size()), max(decl.Alignment(), localGap), localGap)
	}
	return d.argument(ptx.Name(decl.Name), decl.Type)
}

// place returns the state space of a variable that is no register, and its
// address there. In shared memory the address is relative to the block's, and
// in local memory to the frame's.
func (d *decoder) place(v *variable) (space, uint64) {
	switch {
	case v.Type.IsOpaque():
		d.refuse("%s uses the .%s %s, which is not supported", d.in.Mnemonic(), v.Type, v.Name)
	case v.ofKernel:
		return paramSpace, v.offset
	case v.Space == ptx.Global:
		return globalSpace, d.storage(v.Variable)
	case v.Space == ptx.Shared && v.Size() == 0:
		return sharedSpace, dynamicShared
	case v.Space == ptx.Shared:
		return sharedSpace, d.placeOnce(v, &d.shared)
	case v.Space == ptx.Const:
		offset := d.placeOnce(v, &d.consts)
		if len(d.constAddresses) < len(d.consts.extents) {
			d.constAddresses = append(d.constAddresses, d.storage(v.Variable))
		}
		return constSpace, offset
	case v.Space != ptx.Local && v.Space != ptx.Param, v == d.module.variables[v.Name]:
		d.refuse("%s uses the .%s variable %s, which is not supported", d.in.Mnemonic(), v.Space, v.Name)
	}
	return localSpace, v.offset
}

func (d *decoder) placeOnce(v *variable, l *layout) uint64 {
	const gap = 256
	offset, ok := d.placed[v.Variable]
	if !ok {
		offset = l.add(v.Name, uint64(v.Size()), max(v.Alignment(), gap), gap)
		d.placed[v.Variable] = offset
	}
	if l.end > 1<<rankShift {
		d.refuse("there are too many .%s variables", v.Space)
	}
	return offset
}
