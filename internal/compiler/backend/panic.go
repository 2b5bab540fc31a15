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

func (w *writer) writePanics() {
	for _, s := range w.stubs {
		w.declarePanic()
		pos, info := s.check.Pos, s.check.Aux.(*ir.Site)
		w.place(s.label)
		w.loc = w.location(pos)
		site, record, tag := w.temp(ir.I32), w.temp(ir.I64), w.temp(ir.I64)
		x, y := w.register(s.check.Args[1]), w.register(s.check.Args[2])
		if info.Negative == "" {
			w.emit("mov.b32", site, ptx.Int(w.site(pos, info.Text)))
		} else {
			negative := w.temp(ir.Bool)
			w.emit("setp.lt.s64", negative, x, ptx.Int(0))
			w.emit("selp.b32", site, ptx.Int(w.site(pos, info.Negative)), ptx.Int(w.site(pos, info.Text)), negative)
		}
		w.emit("ld.param.u64", record, ptx.Address{Base: ptx.Name(w.recordParam())})
		w.emit("ld.param.u64", tag, ptx.Address{Base: ptx.Name(w.tagParam())})
		w.emitf(`{
			.param .b64 record; .param .b32 site; .param .b64 x; .param .b64 y; .param .b64 tag;
			st.param.b64 [record], %s; st.param.b32 [site], %s; st.param.b64 [x], %s; st.param.b64 [y], %s; st.param.b64 [tag], %s;
			call go$panic, (record, site, x, y, tag);
		}
		exit;`, record, site, x, y, tag)
	}
}

// panicFunction is a function that does not return, and not code that the stubs
// branch to, because the assembler would make threads meet there. A thread that has
// failed would then wait for others, which wait for it at a barrier.
//
// Its plain load spares a million failing threads a million atomic operations.
const panicFunction = `
.func go$panic(.param .b64 record, .param .b32 site, .param .b64 x, .param .b64 y, .param .b64 tag) .noreturn
{
	.reg .b64 %at, %long;
	.reg .b32 %word;
	.reg .pred %taken;
	ld.param.b64 %at, [record];
	ld.volatile.global.u32 %word, [%at];
	setp.ne.u32 %taken, %word, 0;
	@%taken exit;
	atom.global.cas.b32 %word, [%at], 0, 1;
	setp.ne.u32 %taken, %word, 0;
	@%taken exit;
	ld.param.b32 %word, [site]; st.volatile.global.u32 [%at+4], %word;
	ld.param.b64 %long, [x];    st.volatile.global.u64 [%at+8], %long;
	ld.param.b64 %long, [y];    st.volatile.global.u64 [%at+16], %long;
	mov.u32 %word, %ctaid.x;    st.volatile.global.u32 [%at+24], %word;
	mov.u32 %word, %ctaid.y;    st.volatile.global.u32 [%at+28], %word;
	mov.u32 %word, %ctaid.z;    st.volatile.global.u32 [%at+32], %word;
	mov.u32 %word, %tid.x;      st.volatile.global.u32 [%at+36], %word;
	mov.u32 %word, %tid.y;      st.volatile.global.u32 [%at+40], %word;
	mov.u32 %word, %tid.z;      st.volatile.global.u32 [%at+44], %word;
	ld.param.b64 %long, [tag];  st.volatile.global.u64 [%at+48], %long;
	fence.sc.sys;
	mov.u32 %word, 2;
	st.volatile.global.u32 [%at], %word;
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
