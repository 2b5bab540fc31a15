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
	if len(w.stubs) == 0 {
		return
	}
	site, x, y := w.temp(ir.I32), w.temp(ir.I64), w.temp(ir.I64)
	for _, s := range w.stubs {
		pos, info := s.check.Pos, s.check.Aux.(*ir.Site)
		w.place(s.label)
		w.loc = w.location(pos)
		w.emit("mov.b64", x, w.operand(s.check.Args[1]))
		w.emit("mov.b64", y, w.operand(s.check.Args[2]))
		if info.Negative == "" {
			w.emit("mov.b32", site, ptx.Int(w.site(pos, info.Text)))
		} else {
			negative := w.temp(ir.Bool)
			w.emit("setp.lt.s64", negative, x, ptx.Int(0))
			w.emit("selp.b32", site, ptx.Int(w.site(pos, info.Negative)), ptx.Int(w.site(pos, info.Text)), negative)
		}
		w.emit("bra", ptx.Name("$panic"))
	}

	// The plain load spares a million failing threads a million atomic operations.
	w.loc = w.location(w.Func.Pos)
	w.emitf(`
	$panic:
		ld.param.u64 %[1]s, [%[7]s];
		ld.volatile.global.u32 %[2]s, [%[1]s];
		setp.ne.u32 %[3]s, %[2]s, 0;
		@%[3]s ret;
		atom.global.cas.b32 %[2]s, [%[1]s], 0, 1;
		setp.ne.u32 %[3]s, %[2]s, 0;
		@%[3]s ret;
		st.global.u32 [%[1]s+4], %[4]s;
		st.global.u64 [%[1]s+8], %[5]s;
		st.global.u64 [%[1]s+16], %[6]s;
		mov.u32 %[2]s, %%ctaid.x; st.global.u32 [%[1]s+24], %[2]s;
		mov.u32 %[2]s, %%ctaid.y; st.global.u32 [%[1]s+28], %[2]s;
		mov.u32 %[2]s, %%ctaid.z; st.global.u32 [%[1]s+32], %[2]s;
		mov.u32 %[2]s, %%tid.x; st.global.u32 [%[1]s+36], %[2]s;
		mov.u32 %[2]s, %%tid.y; st.global.u32 [%[1]s+40], %[2]s;
		mov.u32 %[2]s, %%tid.z; st.global.u32 [%[1]s+44], %[2]s;
		ld.param.u64 %[5]s, [%[8]s];
		st.global.u64 [%[1]s+48], %[5]s;
		fence.sc.sys;
		mov.u32 %[2]s, 2; st.volatile.global.u32 [%[1]s], %[2]s;
		ret;`, w.temp(ir.I64), w.temp(ir.I32), w.temp(ir.Bool), site, x, y, w.recordParam(), w.tagParam())
}
