package codeimage

import (
	"math"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/ptx"
)

// Contents is what an image defines and needs.
type Contents struct {
	// Kernels has every kernel by name. One whose parameters could not be read is nil.
	Kernels   map[string]*Kernel
	Variables []string // in global or constant memory

	Relocatable bool     // a cubin that was compiled to be linked
	Linked      bool     // a cubin that was not
	Imports     []string // the functions and variables that it declares and does not define
}

// Kernel returns the named kernel, or nil if it is unknown. c may be nil.
func (c *Contents) Kernel(name string) *Kernel {
	if c == nil {
		return nil
	}
	return c.Kernels[name]
}

// AddTypes gives the parameters of a linked cubin the types that they had in the
// parts that it was linked from. c and any part may be nil.
func (c *Contents) AddTypes(parts ...*Contents) {
	for _, part := range parts {
		if part == nil {
			continue
		}
		for name, typed := range part.Kernels {
			k := c.Kernel(name)
			if k != nil && typed != nil && slices.EqualFunc(k.Params, typed.Params, func(a, b Param) bool { return a.Size == b.Size }) {
				k.Params = typed.Params
			}
		}
	}
}

// Kernel is what a launch must agree with.
type Kernel struct {
	Params  []Param
	Threads [3]uint32 // the only size of block that it accepts (.reqntid), or zero
}

// Param is a kernel's parameter.
type Param struct {
	Size int
	Type ptx.Type // empty for a struct or an array, and for any parameter in a cubin
}

func ptxContents(text string) *Contents {
	c := &Contents{Kernels: map[string]*Kernel{}}
	m := ptx.ParseDeclarations(text)
	defined := map[string]bool{}
	for f := range m.Functions() {
		if f.Body == nil {
			continue
		}
		defined[f.Name] = true
		if f.Kernel {
			c.Kernels[strings.Clone(f.Name)] = ptxKernel(f)
		}
	}
	for f := range m.Functions() {
		if !defined[f.Name] && f.Linkage == ptx.Extern && !ptx.IsSystemCall(f.Name) {
			defined[f.Name] = true // so that it is listed once
			c.Imports = append(c.Imports, strings.Clone(f.Name))
		}
	}
	for v := range m.Variables() {
		if v.Space == ptx.Global || v.Space == ptx.Const {
			c.Variables = append(c.Variables, strings.Clone(v.Name))
		}
	}
	return c
}

func ptxKernel(f *ptx.Function) *Kernel {
	k := &Kernel{Params: make([]Param, len(f.Params)), Threads: f.Dims("reqntid")}
	for i, p := range f.Params {
		if p.Type.IsOpaque() || p.Size() > math.MaxInt32 {
			return nil
		}
		k.Params[i].Size = int(p.Size())
		switch {
		case p.Pointer != nil && p.Type == ptx.B64:
			k.Params[i].Type = ptx.U64
		case len(p.Dims) == 0 && p.Lanes == 0:
			k.Params[i].Type = ptx.Type(strings.Clone(string(p.Type)))
		}
	}
	return k
}
