package interp

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/purecuda/purecuda/internal/interp/alu"
	"github.com/purecuda/purecuda/internal/ptx"
)

// Kernel is a decoded kernel with the functions that it can call. Any number of launches may run it at once.
type Kernel struct {
	name  string
	entry *function
	files map[int]string // source files, by the number that .loc gives them

	sites     []*ptx.Instruction   // indexed by instruction.site
	constants []lanes              // indexed by the complement of an operand
	addresses int                  // how many memory operands there are
	byAddress map[uint64]*function // the functions that an indirect call can reach

	params, shared, consts layout
	constAddresses         []uint64 // where each of consts is in global memory

	commutes    bool // see decoder.checkCommuting
	callsSystem bool
}

// function is a decoded kernel or device function.
type function struct {
	name            string
	code            []instruction
	registers       int
	unset           []operand // the registers that a thread might read before it writes them
	locals          layout
	params, results []argument
	formalsEnd      uint64     // where the params end in locals
	slots           [2]int     // the range of cluster.segments that its memory operands have
	transfers       []transfer // how values move between its registers

	origins sync.Map  // see function.pointerOrigins
	spare   sync.Pool // of frames
	skipped sync.Map  // see function.cannotSkip
}

// instruction is a decoded instruction. One instruction of the PTX becomes
// several if an operand, such as a special register, has to be computed first.
type instruction struct {
	run     action
	guarded bool
	guard   operand
	negate  uint32 // all ones for "@!p"
	site    uint32

	targets []int32 // where it can branch to
	leaves  bool    // it is ret or exit
	jumps   bool    // it does not go on to the next instruction, if its guard is true
}

// action executes an instruction for the threads of a warp that mask names.
type action func(w *warp, mask uint32)

// extent is where a variable lies in its state space.
type extent struct {
	name         string
	offset, size uint64
}

// layout places the variables of a state space, in the order of their addresses.
type layout struct {
	extents []extent
	end     uint64
	align   uint64 // the greatest of any variable
}

// add places a variable at least gap bytes after the last, so that an access
// beyond the one does not reach the other.
func (l *layout) add(name string, size uint64, align int, gap uint64) uint64 {
	offset := roundUp(l.end+gap, uint64(align))
	l.extents, l.end = append(l.extents, extent{name, offset, size}), offset+size
	l.align = max(l.align, uint64(align))
	return offset
}

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) / unit * unit }

// linker holds what the functions of a kernel share while they are decoded.
type linker struct {
	*Kernel
	module    *scope
	storage   func(*ptx.Variable) uint64
	checked   *ptx.Checked
	functions map[string]*function
	queue     []*ptx.Function
	placed    map[*ptx.Variable]uint64
	pool      map[uint64]operand
	indirect  bool   // there is an indirect call
	commuting string // of the first strong access
}

// refusal is the panic with which decoding gives up.
type refusal struct{ error }

// Compile decodes the kernel, which is one of m's, and whatever it can call.
// Storage gives the global address of each .global and .const variable. The
// error names the first instruction that cannot be interpreted, and its line.
func Compile(m *ptx.Checked, kernel *ptx.Function, storage func(*ptx.Variable) uint64) (k *Kernel, err error) {
	defer func() {
		if p := recover(); p != nil {
			r, ok := p.(refusal)
			if !ok {
				panic(p)
			}
			k, err = nil, fmt.Errorf("kernel %s, %w", kernel.Name, r.error)
		}
	}()
	l := newLinker(m, storage)
	l.name, l.entry = ptx.DisplayName(kernel.Name), l.function(kernel)
	l.decodeQueue()
	if l.indirect {
		l.addFunctionTables(m.Module)
		l.decodeQueue()
	}
	return l.Kernel, nil
}

func newLinker(m *ptx.Checked, storage func(*ptx.Variable) uint64) *linker {
	l := &linker{
		Kernel: &Kernel{files: map[int]string{}, byAddress: map[uint64]*function{}, shared: layout{end: staticShared}, commutes: true},
		module: newScope(nil), storage: storage, checked: m,
		functions: map[string]*function{}, placed: map[*ptx.Variable]uint64{}, pool: map[uint64]operand{},
	}
	for file := range m.Files() {
		l.files[file.Index] = file.Name
	}
	for v := range m.Variables() {
		l.module.declare(&variable{Variable: cmp.Or(m.Variable(v.Name), v)})
	}
	return l
}

// function returns the decoded form of f, which is filled in later.
func (l *linker) function(f *ptx.Function) *function {
	if l.functions[f.Name] == nil {
		l.functions[f.Name] = &function{name: f.Name}
		l.queue = append(l.queue, f)
	}
	return l.functions[f.Name]
}

func (l *linker) decodeQueue() {
	for len(l.queue) > 0 {
		f := l.queue[0]
		l.queue = l.queue[1:]
		decodeFunction(l, f, l.functions[f.Name])
	}
}

// functionAddress returns the address of a function, and lets indirect calls reach it.
func (l *linker) functionAddress(name string) (address uint64, ok bool) {
	f := l.checked.Function(name)
	if f != nil && f.Body != nil && !f.Kernel {
		l.byAddress[l.checked.FunctionAddress(name)] = l.function(f)
	}
	return l.checked.FunctionAddress(name), f != nil
}

// addFunctionTables lets indirect calls reach functions whose addresses come
// from elsewhere: from an initializer, or from another kernel of the module.
func (l *linker) addFunctionTables(m *ptx.Module) {
	var visit func(o ptx.Operand)
	visit = func(o ptx.Operand) {
		switch o := o.(type) {
		case ptx.Name:
			l.functionAddress(string(o))
		case ptx.Symbol:
			l.functionAddress(string(o.Name))
		case ptx.Vector:
			for _, element := range o {
				visit(element)
			}
		}
	}
	for v := range m.Variables() {
		visit(v.Init)
	}
	for f := range m.Functions() {
		for s := range f.Body.All() {
			if v, ok := s.(*ptx.Variable); ok {
				visit(v.Init)
			} else if in, ok := s.(*ptx.Instruction); ok && in.Opcode == "mov" && len(in.Operands) == 2 {
				visit(in.Operands[1])
			}
		}
	}
}

// constant returns an operand that is the same for every thread.
func (l *linker) constant(value uint64) operand {
	o, ok := l.pool[value]
	if !ok {
		o = ^operand(len(l.constants))
		l.constants, l.pool[value] = append(l.constants, lanes{}), o
		fill(&l.constants[^o], allLanes, value)
	}
	return o
}

// decoder decodes one function.
type decoder struct {
	*linker
	fn     *function
	kernel bool
	scope  *scope
	fixups []func() // run once every label has its place

	paramsEnd uint64                // of the .param variables of calls that are in scope
	passed    map[uint64]passedWord // by offset in those
	strong    []strongAccess
	registerUse

	// The instruction that is being decoded.
	in   *ptx.Instruction
	mods *alu.Modifiers
	next instruction
}

// decoders has the instructions that package alu does not, by opcode. A decoder
// takes the modifiers that it understands, and returns nil if there is nothing to do.
var decoders = map[string]func(*decoder) action{}

func decodeFunction(l *linker, f *ptx.Function, fn *function) {
	d := &decoder{linker: l, fn: fn, kernel: f.Kernel, scope: newScope(l.module)}
	d.in = &ptx.Instruction{Opcode: "ret", Line: f.Line}
	if size := callParamsSize(f.Body, 0); size > 0 {
		fn.locals.add("the arguments of a call", size, maxAccess, 0)
	}
	for _, p := range f.Params {
		if f.Kernel {
			d.scope.declare(&variable{Variable: p, offset: l.params.add(p.Name, uint64(p.Size()), p.Alignment(), 0), ofKernel: true})
		} else {
			formal := d.formal(p)
			fn.params = append(fn.params, formal)
			fn.transfers = append(fn.transfers, transfer{kind: fromMemory, destinations: formal.rows})
		}
	}
	fn.formalsEnd, fn.slots[0] = fn.locals.end, l.addresses
	for _, p := range f.Results {
		fn.results = append(fn.results, d.formal(p))
	}
	d.block(f.Body)
	d.instruction(&ptx.Instruction{Opcode: "ret", Line: d.in.Line, Loc: d.in.Loc})
	if fn.locals.end > maxStack {
		panic(refusal{fmt.Errorf("PTX line %d: %s needs %d bytes of local memory, and a thread has %d", f.Line, f.Name, fn.locals.end, maxStack)})
	}
	for _, fix := range d.fixups {
		fix()
	}
	fn.unset, fn.slots[1] = d.unsetRegisters(), l.addresses
	d.checkCommuting()
}

// callParamsSize returns where the .param variables of b end, if they start at
// offset. Those of blocks that follow one another share their memory.
func callParamsSize(b *ptx.Block, offset uint64) uint64 {
	end := offset
	for _, s := range b.Statements {
		if v, ok := s.(*ptx.Variable); ok && v.Space == ptx.Param {
			offset = roundUp(offset, uint64(v.Alignment())) + uint64(v.Size())*uint64(max(v.Count, 1))
			end = max(end, offset)
		} else if inner, ok := s.(*ptx.Block); ok {
			end = max(end, callParamsSize(inner, offset))
		}
	}
	return end
}

func (d *decoder) block(b *ptx.Block) {
	outer, paramsEnd := d.scope, d.paramsEnd
	d.scope = newScope(outer)
	for _, s := range b.Statements {
		switch s := s.(type) {
		case *ptx.Label:
			d.scope.labels[s.Name] = new(int32)
		case *ptx.Targets:
			d.scope.targets[s.Name] = s
		}
	}
	for _, s := range b.Statements {
		switch s := s.(type) {
		case *ptx.Variable:
			d.declare(s)
		case *ptx.Label:
			*d.scope.labels[s.Name] = int32(len(d.fn.code))
			d.basicBlock++
		case *ptx.Block:
			d.block(s)
		case *ptx.Instruction:
			d.instruction(s)
		}
	}
	d.scope, d.paramsEnd = outer, paramsEnd
}

func (d *decoder) instruction(in *ptx.Instruction) {
	d.in, d.mods, d.next = in, alu.NewModifiers(in), instruction{site: uint32(len(d.sites))}
	d.sites = append(d.sites, in)
	d.startInstruction()
	if in.Guard.Predicate != "" {
		d.next.guarded, d.next.guard = true, d.source(in.Guard.Predicate, ptx.Pred)
		if in.Guard.Negated {
			d.next.negate = allLanes
		}
	}
	if decode := decoders[in.Opcode]; decode != nil {
		d.next.run = decode(d)
		d.require(d.mods.Done())
	} else {
		d.next.run = d.arithmetic()
	}
	d.endInstruction()
	if d.next.run != nil {
		d.fn.code = append(d.fn.code, d.next)
	}
}

// prepare adds an action that runs before the current instruction, whatever its guard.
func (d *decoder) prepare(run action) {
	d.fn.code = append(d.fn.code, instruction{run: run, site: d.next.site})
}

// refuse gives up on the current instruction.
func (d *decoder) refuse(format string, args ...any) {
	panic(refusal{fmt.Errorf("%s: %s", d.position(d.in), fmt.Sprintf(format, args...))})
}

// require refuses the current instruction unless ok.
func (d *decoder) require(ok bool) {
	if !ok {
		d.refuse("%s is not supported", d.in.Mnemonic())
	}
}

// operands returns the current instruction's operands, after checking their number.
func (d *decoder) operands(least, most int) []ptx.Operand {
	if n := len(d.in.Operands); n < least || n > most {
		d.refuse("%s with %d operands is not supported", d.in.Mnemonic(), n)
	}
	return d.in.Operands
}

// position says where an instruction is in the PTX, and in its source if it has a .loc.
func (k *Kernel) position(in *ptx.Instruction) string {
	text := fmt.Sprintf("PTX line %d", in.Line)
	if in.Loc.Line == 0 {
		return text
	}
	text += fmt.Sprintf(" (%s:%d", k.files[in.Loc.File], in.Loc.Line)
	if at := in.Loc.InlinedAt; at.Line != 0 {
		text += fmt.Sprintf(", inlined at %s:%d", k.files[at.File], at.Line)
	}
	return text + ")"
}
