package backend

// This file writes an entry point: its parameters, registers and blocks.

import (
	"fmt"
	"go/types"
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
	"github.com/purecuda/purecuda/internal/ptx"
)

// Entry is a kernel to write.
type Entry struct {
	Name   string
	Func   *ir.Func
	Params []ir.Param
	Block  [3]int // the size that every block has, or zero
}

// A writer holds the state of writing one entry.
type writer struct {
	*Module
	Entry
	zeros ir.Zeros

	variables []ptx.Statement
	prologue  []ptx.Statement // reads the inputs
	code      []ptx.Statement
	loc       ptx.Loc

	registers map[*ir.Value]ptx.Name
	incoming  map[*ir.Value]ptx.Name // where the predecessors of a phi put its value
	counts    map[string]int         // of registers, by prefix
	labels    int
	stubs     []stub
	shared    int64 // bytes
	local     int64
	err       error
}

const (
	maxStaticShared = 48 << 10
	maxLocal        = 500 << 10
)

// Add writes an entry, and returns its bytes of static shared memory.
func (m *Module) Add(e Entry) (sharedBytes int, err error) {
	splitForwardEdges(e.Func)
	w := &writer{
		Module: m, Entry: e, zeros: ir.TrailingZeros(e.Func),
		registers: map[*ir.Value]ptx.Name{}, incoming: map[*ir.Value]ptx.Name{}, counts: map[string]int{},
	}
	w.writeBlocks()
	w.writePanics()
	switch {
	case w.err != nil:
		return 0, w.err
	case w.shared > maxStaticShared:
		return 0, ir.Errorf(e.Func.Pos, "use kernel.DynamicShared, which may be larger",
			"the kernel's Shared variables take %d bytes, and a block has at most %d for them", w.shared, maxStaticShared)
	case w.local > maxLocal:
		return 0, ir.Errorf(e.Func.Pos, "pass a slice to work in",
			"the kernel's local variables take %d bytes, and a thread has at most %d", w.local, maxLocal)
	}

	fn := &ptx.Function{Linkage: ptx.Visible, Kernel: true, Name: e.Name}
	for _, p := range e.Params {
		fn.Params = append(fn.Params, declareParam(p))
	}
	if e.Block != [3]int{} {
		fn.Directives = []ptx.Directive{{Name: "reqntid", Args: []int{max(e.Block[0], 1), max(e.Block[1], 1), max(e.Block[2], 1)}}}
	}
	fn.Body = &ptx.Block{Statements: slices.Concat(w.declareRegisters(), w.variables, w.prologue, w.code)}
	m.entries = append(m.entries, fn)
	return int(w.shared), nil
}

// splitForwardEdges gives a block to each edge from a branch to a later block with
// phis, so that the moves for leaving a loop are not made in every iteration.
func splitForwardEdges(f *ir.Func) {
	f.Order()
	passed := map[*ir.Block]bool{}
	for _, b := range f.Blocks {
		passed[b] = true
		for _, s := range b.Succs {
			if b.Cond != nil && len(s.Phis) > 0 && !passed[s] {
				f.SplitEdge(b, s).Cold = b.Cold
			}
		}
	}
	f.Order()
}

func declareParam(p ir.Param) *ptx.Variable {
	decl := &ptx.Variable{Space: ptx.Param, Name: p.Name, Type: ptx.Type(fmt.Sprintf("u%d", 8*p.Size))}
	var basic *types.Basic
	if p.Kind == ir.ValueParam || p.Kind == ir.TensorMapParam {
		if basic, _ = p.Type.Underlying().(*types.Basic); basic == nil {
			decl.Type, decl.Align, decl.Dims = ptx.B8, p.Align, []int64{int64(p.Size)}
		} else if basic.Info()&types.IsFloat != 0 {
			decl.Type = ptx.Type(fmt.Sprintf("f%d", 8*p.Size))
		}
	}
	return decl
}

// A class is a kind of register. Floats are untyped too, so that one vector can
// hold both kinds of number.
type class struct {
	prefix string
	typ    ptx.Type
}

var (
	halfClass = class{"%h", ptx.B16}
	classes   = [...]class{
		ir.Bool: {"%p", ptx.Pred}, ir.I32: {"%r", ptx.B32}, ir.I64: {"%rd", ptx.B64}, ir.F32: {"%f", ptx.B32}, ir.F64: {"%fd", ptx.B64},
	}
)

func (w *writer) newRegister(c class) ptx.Name {
	w.counts[c.prefix]++
	return ptx.Name(fmt.Sprintf("%s%d", c.prefix, w.counts[c.prefix]-1))
}

func (w *writer) temp(t ir.Type) ptx.Name { return w.newRegister(classes[t]) }

func (w *writer) declareRegisters() (list []ptx.Statement) {
	for _, c := range append(classes[:], halfClass) {
		if n := w.counts[c.prefix]; n > 0 {
			list = append(list, &ptx.Variable{Space: ptx.Reg, Type: c.typ, Name: c.prefix, Count: n})
		}
	}
	return list
}

// register returns a register that holds v.
func (w *writer) register(v *ir.Value) ptx.Name {
	if r, ok := w.registers[v]; ok {
		return r
	}
	r := w.temp(v.Type)
	if v.IsConst() {
		w.emit("mov"+moveType(v.Type), r, literal(v))
		return r
	}
	w.registers[v] = r
	if v.Block == nil {
		code, loc := w.code, w.loc
		w.code, w.loc = w.prologue, w.location(w.Func.Pos)
		w.readLeaf(r, v)
		w.prologue, w.code, w.loc = w.code, code, loc
	}
	return r
}

func literal(v *ir.Value) ptx.Operand {
	switch v.Type {
	case ir.F32:
		return ptx.Float32(v.Uint())
	case ir.F64:
		return ptx.Float64(v.Uint())
	}
	return ptx.Int(v.Int)
}

// operand returns v as a literal or a register.
func (w *writer) operand(v *ir.Value) ptx.Operand {
	if v.IsConst() && v.Type != ir.Bool {
		return literal(v)
	}
	return w.register(v)
}

// typed returns a suffix such as ".s32", for a kind of number and the width of t.
func typed(kind string, t ir.Type) string { return fmt.Sprintf(".%s%d", kind, t.Bits()) }

func moveType(t ir.Type) string {
	switch {
	case t == ir.Bool:
		return ".pred"
	case t.IsFloat():
		return typed("f", t)
	}
	return typed("b", t)
}

func (w *writer) readLeaf(r ptx.Name, v *ir.Value) {
	if v.Op == ir.Symbol {
		w.emit("mov"+typed("u", v.Type), r, w.variable(v.Aux.(*ir.Variable)))
		return
	}
	switch info := v.Aux.(*ir.InputInfo); {
	case info.Name[0] == '%':
		w.emit("mov.u32", r, ptx.Name(info.Name))
	case info.Size == 0:
		w.emit("mov.b64", r, ptx.Name(info.Name))
		w.emit("cvta.param.u64", r, r)
	default:
		w.emit("ld.param"+memoryType(v.Type, info.Size), r, ptx.Address{Base: ptx.Name(info.Name), Offset: info.Offset})
	}
}

// variable declares a variable, and returns its name.
func (w *writer) variable(v *ir.Variable) ptx.Name {
	switch {
	case v.Space == ir.Global:
		return w.table(v)
	case v.Dynamic:
		dynamic := *v
		if w.capability >= 90 {
			dynamic.Align = widestSwizzle
		}
		return w.dynamicShared(&dynamic)
	}
	decl := declare(v, fmt.Sprintf("%s$%s%d", w.Name, v.Space.Name(), len(w.variables)))
	total := &w.local
	if v.Space == ir.Shared {
		total = &w.shared
		if w.capability >= 90 { // it may be the box of a swizzled bulk copy
			decl.Align = int(max(v.Align, min(v.Size&-v.Size, widestSwizzle)))
		}
	}
	align := int64(decl.Align)
	*total = (*total+align-1)/align*align + decl.Size()
	w.variables = append(w.variables, decl)
	return ptx.Name(decl.Name)
}

// widestSwizzle is the most alignment that a bulk copy needs.
const widestSwizzle = 1024

func (w *writer) emit(mnemonic string, operands ...ptx.Operand) *ptx.Instruction {
	in := ptx.NewInstruction(mnemonic, operands...)
	in.Loc = w.loc
	w.code = append(w.code, in)
	return in
}

// textHeader begins the PTX in which a piece of text is parsed.
const textHeader = ".version 8.0\n.target sm_90\n"

// emitText appends statements that are given as text.
func (w *writer) emitText(text string) error {
	module, err := ptx.Parse(textHeader + ".entry text() {\n" + text + "\n}")
	if err != nil {
		return err
	}
	for fn := range module.Functions() {
		for s := range fn.Body.All() {
			if in, ok := s.(*ptx.Instruction); ok {
				in.Loc = w.loc
			}
		}
		w.code = append(w.code, fn.Body.Statements...)
	}
	return nil
}

// emitf is emitText for the compiler's own text.
func (w *writer) emitf(format string, args ...any) {
	if err := w.emitText(fmt.Sprintf(format, args...)); err != nil {
		panic(err)
	}
}

func (w *writer) newLabel(kind string) ptx.Name {
	w.labels++
	return ptx.Name(fmt.Sprintf("$%s%d", kind, w.labels))
}

func (w *writer) place(label ptx.Name) { w.code = append(w.code, &ptx.Label{Name: string(label)}) }

func (w *writer) branchIf(p ptx.Name, truth bool, label ptx.Name) {
	w.emit("bra", label).Guard = ptx.Guard{Predicate: p, Negated: !truth}
}

func (w *writer) writeBlocks() {
	var blocks []*ir.Block
	for _, cold := range []bool{false, true} {
		for _, b := range w.Func.Blocks {
			if b.Cold == cold {
				blocks = append(blocks, b)
			}
		}
	}
	labels := map[*ir.Block]ptx.Name{}
	for _, b := range blocks {
		labels[b] = w.newLabel("block")
		for _, phi := range b.Phis {
			w.incoming[phi] = w.temp(phi.Type)
		}
	}
	uses := w.registerUses()
	w.loc = w.location(w.Func.Pos)
	for i, b := range blocks {
		if i > 0 {
			w.place(labels[b])
		}
		for _, phi := range b.Phis {
			w.emit("mov"+moveType(phi.Type), w.register(phi), w.incoming[phi])
		}
		w.writeValues(b, uses)
		var next *ir.Block
		if i+1 < len(blocks) {
			next = blocks[i+1]
		}
		w.writeBranch(b, next, labels)
	}
}

func (w *writer) writeValues(b *ir.Block, uses []int) {
	vectors := findVectors(b, w.zeros)
	for i, v := range b.Values {
		if v.Op == ir.Add && uses[v.ID] == 0 {
			continue
		}
		w.loc = w.location(v.Pos)
		switch v.Op {
		case ir.Load, ir.Store:
			if lanes, grouped := vectors[v]; !grouped {
				w.writeAccess([]*ir.Value{v})
			} else if lanes != nil {
				w.writeAccess(lanes)
			}
		case ir.Atomic:
			w.writeAtomic(v, uses[v.ID] > 0)
		case ir.Asm:
			w.writeAsm(v, b.Values[i+1:])
		case ir.Check:
			w.writeCheck(v)
		case ir.Panicked:
			w.writePanicked(v)
		case ir.Conceal:
			w.writeConceal(v)
		case ir.Print:
			w.writePrint(v)
		case ir.Alloc:
			w.emit("mov.u64", w.register(v), w.variable(v.Aux.(*ir.Variable)))
		case ir.Result, ir.Require:
		default:
			w.writeArithmetic(v)
		}
	}
}

// writeBranch ends b, which next follows in the text. A phi has a second register
// that only its own block reads, so a predecessor may set it whichever way it goes.
func (w *writer) writeBranch(b, next *ir.Block, labels map[*ir.Block]ptx.Name) {
	if b.Pos != nil && len(b.Succs) > 0 {
		w.loc = w.location(b.Pos)
	}
	for _, s := range b.Succs {
		for i, arg := range s.PhiArgs(b) {
			w.emit("mov"+moveType(arg.Type), w.incoming[s.Phis[i]], w.operand(arg))
		}
	}
	if len(b.Succs) == 0 {
		w.emit("ret")
		return
	}
	otherwise := b.Succs[0]
	if b.Cond != nil {
		side := 0
		if b.Succs[0] == next {
			side = 1
		}
		w.branchIf(w.register(b.Cond), side == 0, labels[b.Succs[side]])
		otherwise = b.Succs[1-side]
	}
	if otherwise != next {
		w.emit("bra", labels[otherwise])
	}
}
