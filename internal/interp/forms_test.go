package interp_test

// families lists every form of every instruction that computes a value.
//
// In a family, {a,b} stands for each of its alternatives, and {T=a,b} also lets
// $T stand for the one chosen. <type is a register with a random input, and >type
// one whose result is compared. [%cell] and [%word] are 16 bytes of the thread's
// own, in global and in shared memory.
var families = []string{
	// Integer arithmetic.
	"{add,sub,mul.lo,mul.hi,div,rem,min,max}.{T=u16,s16,u32,s32,u64,s64} >$T, <$T, <$T",
	"{mad.lo,mad.hi,sad}.{T=u16,s16,u32,s32,u64,s64} >$T, <$T, <$T, <$T",
	"{add,sub}.sat.s32 >s32, <s32, <s32",
	"{mad.hi.sat,mad24.hi.sat}.s32 >s32, <s32, <s32, <s32",
	"mul.wide.{T=u16,s16} >b32, <$T, <$T",
	"mul.wide.{T=u32,s32} >b64, <$T, <$T",
	"mad.wide.{T=u16,s16} >b32, <$T, <$T, <b32",
	"mad.wide.{T=u32,s32} >b64, <$T, <$T, <b64",
	"mul24.{lo,hi}.{T=u32,s32} >$T, <$T, <$T",
	"mad24.{lo,hi}.{T=u32,s32} >$T, <$T, <$T, <$T",
	"{abs,neg}.{T=s16,s32,s64} >$T, <$T",
	"{add.u16x2,add.s16x2,min.u16x2,min.s16x2,max.u16x2,max.s16x2} >b32, <b32, <b32",
	"{min,max}.relu.{s32,s16x2} >b32, <b32, <b32",
	"{dp4a,dp2a.lo,dp2a.hi}.{u32,s32}.{u32,s32} >b32, <b32, <b32, <b32",
	"{O=add,sub}.cc.{T=u32,s32,u64,s64} >$T, <$T, <$T; $Oc.cc.$T >$T, <$T, <$T; $Oc.$T >$T, 0, 0",
	"mad.{H=lo,hi}.cc.{T=u32,s32,u64,s64} >$T, <$T, <$T, <$T; madc.$H.cc.$T >$T, <$T, <$T, <$T; madc.$H.$T >$T, 3, 5, 0",
	"add.cc.u32 >u32, <u32, <u32; subc.u32 >u32, <u32, <u32",
	"sub.cc.u32 >u32, <u32, <u32; addc.u32 >u32, <u32, <u32",

	// Bits.
	"{and,or,xor}.{T=pred,b16,b32,b64} >$T, <$T, <$T",
	"{not,mov}.{T=pred,b16,b32,b64} >$T, <$T",
	"cnot.{T=b16,b32,b64} >$T, <$T",
	"{shl,shr}.{T=b16,b32,b64} >$T, <$T, <u32",
	"shr.{T=u16,s16,u32,s32,u64,s64} >$T, <$T, <u32",
	"shf.{l,r}.{clamp,wrap}.b32 >b32, <b32, <b32, <u32",
	"{popc,clz}.{T=b32,b64} >u32, <$T",
	"brev.{T=b32,b64} >$T, <$T",
	"bfind{,.shiftamt}.{T=u32,s32,u64,s64} >u32, <$T",
	"fns.b32 >b32, <b32, <lane, <offset",
	"bfe.{T=u32,s32,u64,s64} >$T, <$T, <byte, <byte",
	"bfi.{T=b32,b64} >$T, <$T, <$T, <byte, <byte",
	"szext.{clamp,wrap}.{T=u32,s32} >$T, <$T, <u32",
	"bmsk.{clamp,wrap}.b32 >b32, <u32, <u32",
	"prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16} >b32, <b32, <b32, <b32",
	"lop3.b32 >b32, <b32, <b32, <b32, {0,0x1A,0x80,0x96,0xCA,0xE8,0xFE,0xFF}",
	"lop3.{and,or}.b32 >b32|>pred, <b32, <b32, <b32, {0x40,0x80}, <pred",
	"mov.b32 >b32, (<b16, <b16); mov.b32 (>b16, >b16), <b32",
	"mov.b64 >b64, (<b32, <b32); mov.b64 (>b32, >b32), <b64",
	"mov.b64 >b64, (<b16, <b16, <b16, <b16); mov.b64 (>b16, _, >b16, _), <b64",

	// Floating-point arithmetic.
	"{add,sub,mul}{,.rn,.rz,.rm,.rp}{,.ftz}{,.sat}.f32 >f32, <f32, <f32",
	"{add,sub,mul}{,.rn,.rz,.rm,.rp}.f64 >f64, <f64, <f64",
	"{fma,mad}.{rn,rz,rm,rp}{,.ftz}{,.sat}.f32 >f32, <f32, <f32, <f32",
	"{fma,mad}.{rn,rz,rm,rp}.f64 >f64, <f64, <f64, <f64",
	"div.{rn,rz,rm,rp}{,.ftz}.f32 >f32, <f32, <f32",
	"div.{rn,rz,rm,rp}.f64 >f64, <f64, <f64",
	"{rcp,sqrt}.{rn,rz,rm,rp}{,.ftz}.f32 >f32, <f32",
	"{rcp,sqrt}.{rn,rz,rm,rp}.f64 >f64, <f64",
	"{abs,neg}{,.ftz}.{T=f32,f16,f16x2} >$T, <$T",
	"{abs,neg}.{T=f64,bf16,bf16x2} >$T, <$T",
	"{min,max}{,.ftz}{,.NaN}{,.xorsign.abs}.{T=f32,f16,f16x2} >$T, <$T, <$T",
	"{min,max}{,.NaN}{,.xorsign.abs}.{T=bf16,bf16x2} >$T, <$T, <$T",
	"{min,max}.f64 >f64, <f64, <f64",
	"copysign.{T=f32,f64} >$T, <$T, <$T",
	"testp.{finite,infinite,number,notanumber,normal,subnormal}.{T=f32,f64} >pred, <$T",
	"{add,sub,mul}{,.rn}{,.ftz}{,.sat}.{T=f16,f16x2} >$T, <$T, <$T",
	"{add,sub,mul}{,.rn}.{T=bf16,bf16x2} >$T, <$T, <$T",
	"fma.rn{,.ftz}{,.sat,.relu}.{T=f16,f16x2} >$T, <$T, <$T, <$T",
	"fma.rn{,.relu}.{T=bf16,bf16x2} >$T, <$T, <$T, <$T",
	"fma.rn.oob{,.relu}.{T=f16,f16x2,bf16,bf16x2} >$T, <$T, <$T, <$T",

	// Approximations.
	"div.{approx,full}{,.ftz}.f32 >f32, <f32, <f32",
	"{rcp,sqrt,rsqrt,lg2,ex2}.approx{,.ftz}.f32 >f32, <f32",
	"{sin,cos}.approx{,.ftz}.f32 >f32, <angle",
	"{rcp.approx.ftz,rsqrt.approx,rsqrt.approx.ftz}.f64 >f64, <f64",
	"tanh.approx.{T=f32,f16,f16x2,bf16,bf16x2} >$T, <$T",
	"ex2.approx.{T=f16,f16x2} >$T, <$T",
	"ex2.approx.ftz.{T=bf16,bf16x2} >$T, <$T",

	// Comparison and selection.
	"setp.{eq,ne}.{T=b16,b32,b64} >pred|>pred, <$T, <$T",
	"setp.{eq,ne,lt,le,gt,ge}.{T=u16,s16,u32,s32,u64,s64} >pred, <$T, <$T",
	"setp.{lo,ls,hi,hs}.{T=u16,u32,u64} >pred, <$T, <$T",
	"setp." + floatRelations + "{,.ftz}.{T=f32,f16} >pred, <$T, <$T",
	"setp." + floatRelations + ".{T=f64,bf16} >pred, <$T, <$T",
	"setp." + floatRelations + ".{T=f32,f16x2,bf16x2} >pred|>pred, <$T, <$T",
	"setp.lt.ftz.f16x2 >pred|>pred, <f16x2, <f16x2",
	"setp.{lt,ne}.{and,or,xor}.{T=s32,u64,f32,f64,f16x2} >pred|>pred, <$T, <$T, {,!}<pred",
	"set.{eq,lt,ge}.{R=u32,s32,f32,f16,bf16}.{T=u16,s16,u32,s32,u64,s64,f32,f64} >$R, <$T, <$T",
	"set.{eq,ltu}.{R=f16,bf16}.f16 >$R, <f16, <f16",
	"set." + floatRelations + "{,.ftz}.{R=u32,f32}.f32 >$R, <f32, <f32",
	"set.{le,neu}.{R=u16,s16,u32,s32}.{T=f16,bf16} >$R, <$T, <$T",
	"set.{le,neu}{,.ftz}.{R=f16x2,u32,s32}.f16x2 >$R, <f16x2, <f16x2",
	"set.{le,neu}.{R=bf16x2,u32,s32}.bf16x2 >$R, <bf16x2, <bf16x2",
	"set.gt.{and,or,xor}.u32.{T=s32,f32,f16x2} >u32, <$T, <$T, {,!}<pred",
	"selp.{T=b16,u16,s16,b32,u32,s32,f32,b64,u64,s64,f64} >$T, <$T, <$T, <pred",
	"slct.{T=b16,u32,f32,s64,f64}.{C=s32,f32} >$T, <$T, <$T, <$C",
	"slct.ftz.{T=u32,f32,s64}.f32 >$T, <$T, <$T, <f32",

	// Conversion. A result of 8 bits goes to a wider register, as do some others.
	"cvt.{R=" + integerTypes + "}.{T=" + integerTypes + "} >$R, <$T",
	"cvt.{u8,s8,u16,s16,u32,s32}.{T=s8,u16,s32,u64} >b64, <$T",
	"cvt.sat.{u8.s8,s8.u8} >b16, <b16",
	"cvt.sat.{R=u8,s8}.{T=u16,s16,u32,s32,u64,s64} >$R, <$T",
	"cvt.sat.{R=u16,s16}.{T=u32,s32,u64,s64} >$R, <$T",
	"cvt.sat.{R=u32,s32}.{T=u64,s64} >$R, <$T",
	"cvt.sat.{R=u16,u32,u64}.{T=s8,s16} >$R, <$T",
	"cvt.sat.{s16.u16,s32.u32,u32.s32,u64.s32,s64.u64,u64.s64} >b64, <b64",
	"cvt.{rni,rzi,rmi,rpi}{,.ftz}{,.sat}.{R=" + integerTypes + "}.f32 >$R, <f32",
	"cvt.{rni,rzi,rmi,rpi}.{R=" + integerTypes + "}.{T=f16,f64} >$R, <$T",
	"cvt.{rni,rzi,rmi,rpi}.{R=u16,s16,u32,s32,u64,s64}.bf16 >$R, <bf16",
	"cvt.{rn,rz,rm,rp}{,.sat}.{R=f16,f32,f64}.{T=" + integerTypes + "} >$R, <$T",
	"cvt.{rn,rz,rm,rp}.bf16.{T=u16,s16,u32,s32,u64,s64} >bf16, <$T",
	"cvt{,.rni,.rzi,.rmi,.rpi}{,.ftz}{,.sat}.f32.f32 >f32, <f32",
	"cvt{,.rni,.rzi,.rmi,.rpi}{,.sat}.{T=f16,f64}.$T >$T, <$T",
	"cvt.{rni,rzi,rmi,rpi}.bf16.bf16 >bf16, <bf16",
	"cvt{,.ftz}{,.sat}.f32.f16 >f32, <f16",
	"cvt{,.ftz}{,.sat}.f64.f32 >f64, <f32",
	"cvt{,.sat}.f64.f16 >f64, <f16",
	"cvt{,.ftz}.f32.bf16 >f32, <bf16",
	"cvt.f64.bf16 >f64, <bf16",
	"cvt.{rn,rz,rm,rp}{,.ftz}{,.sat}.f32.f64 >f32, <f64",
	"cvt.{rn,rz,rm,rp}{,.ftz}{,.sat}.f16.f32 >f16, <f32",
	"cvt.{rn,rz,rm,rp}{,.sat}.f16.f64 >f16, <f64",
	"cvt.{rn,rz,rm,rp}.bf16.{T=f16,f32,f64} >bf16, <$T",
	"cvt.{rn,rz,rm,rp}.ftz.bf16.f32 >bf16, <f32",
	"cvt.{rn,rz,rm,rp}.f16.bf16 >f16, <bf16",
	"cvt.{rn,rz}{.relu,.satfinite,.relu.satfinite}.{R=f16,bf16}.f32 >$R, <f32",
	"cvt.{rn,rz}{,.relu}{,.satfinite}.{R=f16x2,bf16x2}.f32 >$R, <f32, <f32",
	"cvt.{rna,rna.satfinite,rn,rz,rn.relu,rz.relu}.tf32.f32 >b32, <f32",
	"cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32 >b16, <f32, <f32",
	"cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2 >b16, <f16x2",
	"cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2} >f16x2, <b16",
	"cvt.pack.sat.{u16,s16}.s32 >b32, <s32, <s32",
	"cvt.pack.sat.{u2,s2,u4,s4,u8,s8}.s32.b32 >b32, <s32, <s32, <b32",

	// Video.
	"{vadd,vsub,vabsdiff,vmin,vmax}" + videoTypes + "{,.sat} >b32, <b32{,.b1}, <b32{,.h1}",
	"{vadd,vsub,vabsdiff,vmin,vmax}" + videoTypes + "{,.sat}.{add,min,max} >b32, <b32, <b32, <b32",
	"{vadd,vsub,vabsdiff,vmin,vmax}" + videoTypes + "{,.sat} >b32.{b2,h0}, <b32.h0, <b32.b3, <b32",
	"{vadd,vsub,vabsdiff,vmin,vmax}.{u32,s32}.s32.u32{,.sat} >b32.{b0,b1,b3,h1}, <b32, <b32, <b32",
	"{vadd,vsub,vabsdiff,vmin,vmax}.{u32,s32}.s32.u32{,.sat}.{min,max} >b32, <b32.b0, <b32.h1, <b32",
	"vset.s32.u32.ne >b32.{b0,b1,b2,h1}, <b32.h0, <b32.b2, <b32",
	"{vshl,vshr}.{u32,s32}.{u32,s32}.u32{,.sat}.{clamp,wrap} >b32, <b32{,.h1}, <b32{,.b0}",
	"{vshl,vshr}.{u32,s32}.{u32,s32}.u32{,.sat}.{clamp,wrap}.{add,min,max} >b32, <b32, <b32, <b32",
	"{vshl,vshr}.{u32,s32}.s32.u32{,.sat}.wrap >b32.{b1,h1}, <b32, <b32, <b32",
	"vmad" + videoTypes + "{,.po}{,.sat}{,.shr7,.shr15} >b32, <b32{,.h1}, <b32, <b32",
	"vmad" + videoTypes + "{,.sat}{,.shr7} >b32, -<b32, {,-}<b32.b2, <b32",
	"vmad" + videoTypes + "{,.sat}{,.shr7} >b32, <b32, <b32.h0, -<b32",
	"vset.{u32,s32}.{u32,s32}.{eq,ne,lt,le,gt,ge} >b32, <b32{,.b1}, <b32",
	"vset.{u32,s32}.{u32,s32}.lt.{add,min,max} >b32, <b32, <b32.h1, <b32",
	"vset.{u32,s32}.{u32,s32}.ge >b32.{b3,h0}, <b32, <b32, <b32",
	"{vadd,vsub,vavrg,vabsdiff,vmin,vmax}{2,4}" + videoTypes + "{,.sat,.add} >b32, <b32, <b32, <b32",
	"{vadd,vsub,vavrg,vabsdiff,vmin,vmax}2.s32.u32.s32{,.sat,.add} >b32.{h0,h1}, <b32.h21, <b32.h03, <b32",
	"{vadd,vsub,vavrg,vabsdiff,vmin,vmax}4.s32.u32.s32{,.sat,.add} >b32.{b0,b31,b210}, <b32.b7250, <b32.b1146, <b32",
	"vset{2,4}.{u32,s32}.{u32,s32}.{eq,ne,lt,le,gt,ge}{,.add} >b32, <b32, <b32, <b32",
	"vset2.s32.u32.lt{,.add} >b32.h1, <b32.h30, <b32.h12, <b32",
	"vset4.s32.u32.lt{,.add} >b32.b20, <b32.b0617, <b32.b3322, <b32",

	// Memory.
	"st.b64 [{M=%cell,%word}], <b64; ld.{b8,u8,s8,b16,u16,s16,b32,u32,s32} >b64, [$M+4]",
	"st.v2.b64 [%cell], (<b64, <b64); ld.v4.{s8,u16,s16,s32} (>b32, >b32, >b32, >b32), [%cell]",
	"st.b64 [{M=%cell,%word}], <b64; st{,.volatile}.{u8,s16,b32} [$M+4], <b64; ld.volatile.b64 >b64, [$M]",
	atomicFamily("{add,min,max,inc,dec}", "{T=u32}"),
	atomicFamily("{add,min,max}", "{T=s32,u64}"),
	atomicFamily("{min,max}", "{T=s64}"),
	atomicFamily("{and,or,xor,exch}", "{T=b32,b64}"),
	atomicFamily("add", "{T=f32,f64}"),
	atomicFamily("add.noftz", "{T=f16,f16x2,bf16,bf16x2}"),
	"st.{T=b16,b32,b64} [{M=%cell,%word}+8], <$T; atom.cas.$T >$T, [$M+8], <$T, <$T; ld.$T >$T, [$M+8]",
	"st.b32 [{M=%cell,%word}], <b32; red.add.noftz.f16 [$M+2], <f16; ld.b32 >b32, [$M]",
	"st.v2.f32 [%cell], (<f32, <f32); atom.add.v2.f32 (>f32, >f32), [%cell], (<f32, <f32); ld.v2.f32 (>f32, >f32), [%cell]",
	"st.v2.b16 [%cell], (<{T=f16,bf16}, <$T); red.{add,min,max}.noftz.v2.$T [%cell], (<$T, <$T); ld.v2.b16 (>$T, >$T), [%cell]",
	"st.v2.b32 [%cell], (<{T=f16x2,bf16x2}, <$T); red.{add,min,max}.noftz.v2.$T [%cell], (<$T, <$T); ld.v2.b32 (>$T, >$T), [%cell]",
	bulkFamily("{add,min,max,inc,dec}", "{T=u32}"),
	bulkFamily("{add,min,max}", "{T=s32,u64}"),
	bulkFamily("{and,or,xor}", "{T=b32,b64}"),
	bulkFamily("add", "{T=f32,f64}"),
	bulkFamily("{add.noftz,min,max}", "{T=f16,bf16}"),

	// Warps.
	"shfl.sync.{up,down,bfly,idx}.b32 >b32|>pred, <b32, <b32, <b32, -1",
	"shfl.sync.{up,down,bfly,idx}.b32 >b32, <b32, {1,5,16}, {0,31,0x181F,0x1000}, -1",
	"vote.sync.{all,any,uni}.pred >pred, {,!}<rare, -1",
	"vote.sync.ballot.b32 >b32, {,!}<pred, -1",
	"match.any.sync.{T=b32,b64} >b32, <$T, -1",
	"selp.{T=b32,b64} >$T, 1, 2, <rare; match.all.sync.$T >b32|>pred, %out0, -1",
	"redux.sync.{add,min,max}.{T=u32,s32} >$T, <$T, -1",
	"redux.sync.{and,or,xor}.b32 >b32, <b32, -1",
	"elect.sync >b32|>pred, -1",
	"bar.red.popc.u32 >u32, 0, <pred",
	"bar.red.{and,or}.pred >pred, 0, {,!}<rare",
	"mov.u32 >u32, %{laneid,lanemask_eq,lanemask_lt,lanemask_le,lanemask_gt,lanemask_ge,tid.x,ntid.y,ctaid.x,cluster_nctarank}",
}

const (
	floatRelations = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}"
	integerTypes   = "u8,s8,u16,s16,u32,s32,u64,s64"
	videoTypes     = ".{u32,s32}.{u32,s32}.{u32,s32}"
)

func atomicFamily(operations, types string) string {
	return "st.b$W [{M=%cell,%word}], <" + types + "; atom." + operations + ".$T >$T, [$M], <$T; ld.b$W >$T, [$M]"
}

func bulkFamily(operations, types string) string {
	return "st.b$W [%cell], <" + types + "; st.b$W [%word], <$T; fence.proxy.async; cvta.to.shared.u64 %wide, %word; " +
		"cp.reduce.async.bulk.global.shared::cta.bulk_group." + operations + ".$T [%cell], [%wide], 16; " +
		"cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; fence.proxy.async; ld.volatile.b$W >$T, [%cell]"
}
