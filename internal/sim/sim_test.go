package sim

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

// What the simulator shares with the real driver is tested in package
// conformance. Here is what it does besides.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a simulator with a context and a stream.
type rig struct {
	*Sim
	t *testing.T
	c cu.Context
	s cu.Stream
}

func newRig(t *testing.T, cfg Config) *rig {
	s := testutil.Must(New(cfg))(t)
	t.Cleanup(func() { assert.Empty(t, s.Violations()) })
	return (&rig{Sim: s, t: t}).on(0)
}

// on opens another device of the same simulator.
func (r *rig) on(dev cu.Device) *rig {
	c := testutil.Must(r.DevicePrimaryCtxRetain(dev))(r.t)
	r.t.Cleanup(func() { assert.NoError(r.t, r.DevicePrimaryCtxRelease(dev)) })
	return &rig{r.Sim, r.t, c, testutil.Must(r.StreamCreate(c, 0))(r.t)}
}

func (r *rig) ok(err error) {
	r.t.Helper()
	require.NoError(r.t, err)
}

func (r *rig) alloc(size int) cu.DevicePtr { return testutil.Must(r.MemAlloc(r.c, size))(r.t) }
func (r *rig) stream() cu.Stream           { return testutil.Must(r.StreamCreate(r.c, 0))(r.t) }
func (r *rig) sync() error                 { return r.StreamSynchronize(r.c, r.s) }

func (r *rig) read(p cu.DevicePtr, size int) []byte {
	b := make([]byte, size)
	r.ok(r.MemcpyDtoHAsync(r.c, b, p, r.s))
	return b
}

func (r *rig) hostFunc(s cu.Stream, fn func()) {
	f := calls.NewHostFunc(fn)
	r.t.Cleanup(f.Delete)
	r.ok(r.LaunchHostFunc(r.c, s, f))
}

func (r *rig) stall(s cu.Stream) (resume func()) {
	gate := make(chan struct{})
	resume = sync.OnceFunc(func() { close(gate) })
	r.hostFunc(s, func() { <-gate })
	r.t.Cleanup(resume)
	return resume
}

// violated checks that the first violation since the last check has the text.
func (r *rig) violated(text string) {
	r.t.Helper()
	if v := r.Violations(); assert.NotEmpty(r.t, v, text) {
		assert.ErrorContains(r.t, v[0], text)
	}
}

// refused is violated for misuse that the call reports too.
func (r *rig) refused(err error, text string) {
	r.t.Helper()
	assert.ErrorContains(r.t, err, text)
	r.violated(text)
}

// withKernel is a configuration whose kernel "k" is fn.
func withKernel(t *testing.T, fn any) Config {
	return Config{Devices: 2, Kernels: map[string]*Kernel{"k": testutil.Must(NewKernel(fn))(t)}}
}

// load makes a module whose entry "k" has parameters of the given sizes.
func (r *rig) load(sizes ...int) cu.Module {
	var params []string
	for i, size := range sizes {
		params = append(params, fmt.Sprintf(".param .align 8 .b8 p%d[%d]", i, size))
	}
	text := ".version 7.0\n.target sm_50\n.entry k(" + strings.Join(params, ",") + ") { ret; }\x00"
	m, log, err := r.ModuleLoadData(r.c, []byte(text))
	require.NoError(r.t, err, log)
	return m
}

func (r *rig) launchIn(m cu.Module, args ...any) error {
	l := &calls.Launch{Function: testutil.Must(r.ModuleGetFunction(r.c, m, "k"))(r.t), Grid: [3]uint32{1, 1, 1}, Block: [3]uint32{1, 1, 1}}
	for _, arg := range args {
		l.Args = append(l.Args, testutil.Must(binary.Append(nil, binary.LittleEndian, arg))(r.t))
	}
	return r.LaunchKernel(r.c, l, r.s)
}

func (r *rig) launch(args ...any) error {
	var sizes []int
	for _, arg := range args {
		sizes = append(sizes, binary.Size(arg))
	}
	return r.launchIn(r.load(sizes...), args...)
}

func TestBadConfigurations(t *testing.T) {
	for _, cfg := range []Config{
		{Devices: -1}, {Devices: 65}, {Memory: -1}, {PinnedMemory: -1}, {DriverVersion: 13}, {Minor: 5}, {Major: 9, Minor: 10},
		{Visible: []int{1}}, {Devices: 2, Visible: []int{1, 1}},
	} {
		assert.Error(t, testutil.ErrOf(New(cfg)), "%+v", cfg)
	}
}

func TestRenumberedDevicesKeepTheirIdentity(t *testing.T) {
	all, one := testutil.Must(New(Config{Devices: 3}))(t), testutil.Must(New(Config{Devices: 3, Visible: []int{2}}))(t)
	assert.Equal(t, 1, testutil.Must(one.DeviceGetCount())(t))
	assert.Equal(t, testutil.Must(all.DeviceGetUUID(2))(t), testutil.Must(one.DeviceGetUUID(0))(t))
	assert.Equal(t, testutil.Must(all.DeviceGetPCIBusID(2))(t), testutil.Must(one.DeviceGetPCIBusID(0))(t))
	assert.NotEqual(t, testutil.Must(all.DeviceGetUUID(0))(t), testutil.Must(one.DeviceGetUUID(0))(t))
}

func TestOlderAndLesserDevices(t *testing.T) {
	r := newRig(t, Config{DriverVersion: 12000, Major: 7, Minor: 5, Devices: 2, NoPeerAccess: true, Attributes: map[cu.DeviceAttribute]int{
		cu.DeviceAttributeMemoryPoolsSupported: 0, cu.DeviceAttributeManagedMemory: 0,
	}})
	_, _, err := r.FuncGetParamInfo(r.c, testutil.Must(r.ModuleGetFunction(r.c, r.load(8), "k"))(t), 0)
	assert.ErrorIs(t, err, cu.ErrorNotSupported)
	_, log, err := r.ModuleLoadData(r.c, []byte(".version 8.1\n.target sm_50\x00"))
	assert.ErrorIs(t, err, cu.ErrorUnsupportedPtxVersion)
	assert.Contains(t, log, "'8.0'")
	_, _, err = r.MemAllocManaged(r.c, 1)
	assert.ErrorIs(t, err, cu.ErrorNotSupported)
	assert.ErrorIs(t, testutil.ErrOf(r.MemPoolCreate(r.c, 0, 0)), cu.ErrorNotSupported)
	assert.ErrorIs(t, testutil.ErrOf(r.TensorMapEncodeTiled(r.c, new(calls.Tiling))), cu.ErrorNotSupported)
	assert.ErrorIs(t, r.CtxEnablePeerAccess(r.c, r.on(1).c), cu.ErrorPeerAccessUnsupported)
	assert.False(t, testutil.Must(r.DeviceCanAccessPeer(0, 1))(t))
}

// everyCall calls each method of the table that can fail, with zero arguments.
func everyCall(s *Sim, before func(name string), after func(name string, takesContext bool, err error)) {
	table := reflect.TypeFor[calls.Table]()
	for i := range table.NumMethod() {
		m := table.Method(i)
		if m.Type.Out(m.Type.NumOut()-1) != reflect.TypeFor[error]() {
			continue
		}
		var args []reflect.Value
		for j := range m.Type.NumIn() {
			args = append(args, reflect.Zero(m.Type.In(j)))
		}
		before("cu" + m.Name)
		out := reflect.ValueOf(s).MethodByName(m.Name).Call(args)
		err, _ := out[len(out)-1].Interface().(error)
		after("cu"+m.Name, len(args) > 0 && args[0].Type() == reflect.TypeFor[cu.Context](), err)
	}
}

func TestEveryCallCanBeMadeToFail(t *testing.T) {
	s := testutil.Must(New(Config{}))(t)
	var f *Failure
	var count int
	everyCall(s, func(name string) {
		f, count = testutil.Must(s.Fail(name, 1, cu.ErrorNotPermitted))(t), s.Calls(name)
	}, func(name string, _ bool, err error) {
		assert.ErrorIs(t, err, cu.ErrorNotPermitted, name)
		assert.NotEmpty(t, f.Stop(), name)
		assert.Equal(t, count+1, s.Calls(name), name)
	})
	assert.Zero(t, s.Live(), "a failed call does nothing")
}

func TestEveryCallNeedsItsContext(t *testing.T) {
	s := newRig(t, Config{}).Sim
	everyCall(s, func(string) {}, func(name string, takesContext bool, err error) {
		if violations := s.Violations(); takesContext {
			assert.ErrorContains(t, err, "the context is null", name)
			assert.Len(t, violations, 1, name)
		}
	})
}

func TestFailuresCountFromNow(t *testing.T) {
	r := newRig(t, Config{})
	r.alloc(1)
	second := testutil.Must(r.Fail("cuMemAlloc", 2, cu.ErrorOutOfMemory))(t)
	fourthOfAny := testutil.Must(r.Fail(AnyCall, 4, cu.ErrorUnknown))(t)
	never := testutil.Must(r.Fail("cuMemsetD8Async", 0, cu.ErrorUnknown))(t)
	before := r.Calls(AnyCall)
	assert.NoError(t, testutil.ErrOf(r.MemAlloc(r.c, 1)))
	assert.ErrorIs(t, testutil.ErrOf(r.MemAlloc(r.c, 1)), cu.ErrorOutOfMemory)
	assert.NoError(t, testutil.ErrOf(r.MemAlloc(r.c, 1)))
	assert.ErrorIs(t, r.sync(), cu.ErrorUnknown)
	assert.Equal(t, before+4, r.Calls(AnyCall))
	assert.Equal(t, []string{"cuMemAlloc", "cuStreamSynchronize", ""}, []string{second.Stop(), fourthOfAny.Stop(), never.Stop()})

	testutil.Must(r.Fail("cuStreamSynchronize", 0, cu.ErrorUnknown))(t)
	assert.Error(t, r.sync())
	assert.Error(t, r.sync())
	assert.True(t, r.StopFailures())
	assert.NoError(t, r.sync())

	assert.Error(t, testutil.ErrOf(r.Fail("cuMemAlloc_v2", 1, cu.ErrorUnknown)))
	assert.Error(t, testutil.ErrOf(r.Fail("cuMemAlloc", -1, cu.ErrorUnknown)))
	assert.Error(t, testutil.ErrOf(r.Fail("cuMemAlloc", 1, cu.Success)))
	assert.Equal(t, -1, r.Calls("cuNothing"))
}

func TestAnInterceptorRunsFirstAndMayCallTheDriver(t *testing.T) {
	r := newRig(t, Config{})
	var seen []string
	r.Intercept(func(call string) {
		if seen = append(seen, call); call == "cuStreamSynchronize" {
			r.ok(r.StreamDestroy(r.c, r.s))
		}
	})
	r.refused(r.sync(), "destroyed or never made")
	r.Intercept(nil)
	r.alloc(1)
	assert.Equal(t, []string{"cuStreamSynchronize", "cuStreamDestroy"}, seen)
}

func TestHandlesAreCheckedAgainstTheirContext(t *testing.T) {
	r := newRig(t, Config{Devices: 2})
	peer, stranger := r.on(1), newRig(t, Config{})
	p := r.alloc(1)
	r.refused(r.MemsetAsync(peer.c, p, 0, 1, 1, r.s), "belongs to device 0")
	r.refused(r.MemFree(peer.c, p), "belongs to device 0")
	r.refused(r.StreamSynchronize(stranger.c, r.s), "not this simulator's")
	r.refused(r.StreamSynchronize(r.c, stranger.s), "destroyed or never made")
	r.refused(r.EventDestroy(r.c, cu.Event(r.s)), "destroyed or never made")
	r.ok(r.StreamDestroy(r.c, r.s))
	r.refused(r.sync(), "destroyed or never made")
}

func TestLeaksOutliveAHealthyContext(t *testing.T) {
	for _, fault := range []bool{false, true} {
		s := testutil.Must(New(Config{}))(t)
		r := &rig{Sim: s, t: t, c: testutil.Must(s.DevicePrimaryCtxRetain(0))(t)}
		r.s = r.stream()
		r.alloc(100)
		r.load()
		testutil.Must(r.MemHostAlloc(r.c, 10, 0))(t)
		testutil.Must(r.EventCreate(r.c, 0))(t)
		testutil.Must(r.MemAllocFromPoolAsync(r.c, 1000, testutil.Must(r.MemPoolCreate(r.c, 0, 0))(t), r.s))(t)
		r.ok(r.StreamBeginCapture(r.c, r.s))
		testutil.Must(r.StreamEndCapture(r.c, r.s))(t)
		want := Objects{Contexts: 1, Streams: 1, Events: 1, Modules: 1, Graphs: 1, Pools: 1, Allocations: 3, DeviceBytes: 1100, PinnedBytes: 10}
		assert.Equal(t, want, s.Live())

		if want.Contexts = 0; fault {
			r.ok(s.Fault(0, cu.ErrorLaunchFailed))
			want = Objects{}
		}
		r.ok(s.DevicePrimaryCtxRelease(0))
		assert.Equal(t, want, s.Live())
		if fault {
			continue
		}
		r = r.on(0)
		free, total, err := r.MemGetInfo(r.c)
		r.ok(err)
		assert.Equal(t, total, free, "the context took its memory with it")
	}
	assert.Equal(t, "{Streams:2 PinnedBytes:3}", Objects{Streams: 2, PinnedBytes: 3}.String())
}
