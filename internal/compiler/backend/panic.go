package backend

// This file writes what a thread does when a check fails: it describes the panic
// in the launch's record, unless another thread has, and ends. The record is
//
//	 0 state: 0 for no panic, 1 while it is being written, and then 2
//	 4 site
//	 8 x, and 16 y, for the site's message
//	24 the block's number, and 36 the thread's, each along X, Y and Z
//	48 the launch's tag

import (
	"cmp"

	"github.com/purecuda/purecuda/internal/compiler/ir"
	"github.com/purecuda/purecuda/internal/ptx"
)

// A stub is the code that a failed check branches to.
type stub struct {
	label ptx.Name
	check *ir.Value
}

func (w *writer) writeCheck(v *ir.Value) {
	label := w.newLabel("failed")
	w.stubs = append(w.stubs, stub{label, v})
	if v.Args[0].Is(0) {
		w.emit("bra", label)
	} else {
		w.branchIf(w.register(v.Args[0]), false, label)
	}
}

func (w *writer) recordParam() string { return w.Params[len(w.Params)-2].Name }
func (w *writer) tagParam() string    { return w.Params[len(w.Params)-1].Name }

func (w *writer) writePanicked(v *ir.Value) {
	w.emitf(`
		ld.param.u64 %[1]s, [%[4]s];
		ld.volatile.global.u32 %[2]s, [%[1]s];
		setp.ne.u32 %[3]s, %[2]s, 0;`, w.temp(ir.I64), w.temp(ir.I32), w.register(v), w.recordParam())
}

// writeConceal adds the lowest bit of the record's address, which is zero.
func (w *writer) writeConceal(v *ir.Value) {
	result := w.register(v)
	w.emit("ld.param"+typed("u", v.Type), result, ptx.Address{Base: ptx.Name(w.recordParam())})
	w.emit("and"+typed("b", v.Type), result, result, ptx.Int(1))
	w.emit("add"+typed("s", v.Type), result, result, w.operand(v.Args[0]))
}

func (w *writer) writePanics() {
	if len(w.stubs) == 0 {
		return
	}
	w.declarePanic()
	param := func(name string) ptx.Name {
		return w.register(w.Func.Leaf(ir.Input, ir.I64, &ir.InputInfo{Name: name, Size: 8}))
	}
	record, tag := param(w.recordParam()), param(w.tagParam())
	for _, s := range w.stubs {
		pos, info := s.check.Pos, s.check.Aux.(*ir.Site)
		site, ifNegative := ptx.Int(w.site(pos, info.Text)), ptx.Int(w.site(pos, cmp.Or(info.Negative, info.Text)))
		w.place(s.label)
		w.loc = w.location(pos)
		w.emit("call", ptx.Name("go$panic"), ptx.List{record, tag, site, ifNegative, w.operand(s.check.Args[1]), w.operand(s.check.Args[2])})
		w.emit("exit")
	}
}

// panicFunction is a function that does not return, and not code that the stubs
// branch to, because the assembler would make threads meet there. A thread that has
// failed would then wait for others, which wait for it at a barrier.
//
// Its plain load spares a million failing threads a million atomic operations.
const panicFunction = `
.func go$panic(.reg .b64 %record, .reg .b64 %tag, .reg .b32 %site, .reg .b32 %ifNegative, .reg .b64 %x, .reg .b64 %y) .noreturn
{
	.reg .b32 %word;
	.reg .pred %taken, %negative;
	ld.volatile.global.u32 %word, [%record];
	setp.ne.u32 %taken, %word, 0;
	@%taken exit;
	atom.global.cas.b32 %word, [%record], 0, 1;
	setp.ne.u32 %taken, %word, 0;
	@%taken exit;
	setp.lt.s64 %negative, %x, 0;
	selp.b32 %word, %ifNegative, %site, %negative;
	st.volatile.global.u32 [%record+4], %word;
	st.volatile.global.u64 [%record+8], %x;
	st.volatile.global.u64 [%record+16], %y;
	mov.u32 %word, %ctaid.x; st.volatile.global.u32 [%record+24], %word;
	mov.u32 %word, %ctaid.y; st.volatile.global.u32 [%record+28], %word;
	mov.u32 %word, %ctaid.z; st.volatile.global.u32 [%record+32], %word;
	mov.u32 %word, %tid.x;   st.volatile.global.u32 [%record+36], %word;
	mov.u32 %word, %tid.y;   st.volatile.global.u32 [%record+40], %word;
	mov.u32 %word, %tid.z;   st.volatile.global.u32 [%record+44], %word;
	st.volatile.global.u64 [%record+48], %tag;
	fence.sc.sys;
	mov.u32 %word, 2;
	st.volatile.global.u32 [%record], %word;
	exit;
}`

func (m *Module) declarePanic() {
	if m.hasPanic {
		return
	}
	module, err := ptx.Parse(textHeader + panicFunction)
	if err != nil {
		panic(err)
	}
	m.hasPanic, m.header = true, append(m.header, module.Decls...)
}
