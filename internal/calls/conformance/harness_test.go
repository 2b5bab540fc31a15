package conformance

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/libcuda"
	"github.com/purecuda/purecuda/internal/sim"
	"github.com/purecuda/purecuda/internal/testutil"
)

const (
	mib      = 1 << 20
	patience = 8 * time.Second // how long anything may be stalled
)

// untested holds the table's methods that no test has called yet.
var untested = func() (names []string) {
	table := reflect.TypeFor[calls.Table]()
	for i := range table.NumMethod() {
		names = append(names, table.Method(i).Name)
	}
	return names
}()

func TestMain(m *testing.M) {
	status := m.Run()
	whole := runtime.GOOS == "linux"
	for _, filter := range []string{"test.run", "test.skip", "test.list"} {
		whole = whole && flag.Lookup(filter).Value.String() == ""
	}
	if status == 0 && whole && len(untested) > 0 {
		fmt.Println("FAIL: the suite never calls", untested)
		status = 1
	}
	os.Exit(status)
}

// gpu is a test on device 0 of one table. What its methods make lasts until the test ends.
type gpu struct {
	calls.Table
	t   *testing.T
	dev cu.Device
	c   cu.Context
	s   cu.Stream
}

// both runs a test on each table.
func both(t *testing.T, test func(g *gpu)) {
	for _, name := range []string{"simulated", "real"} {
		t.Run(name, func(t *testing.T) { test(open(t, table(t, name))) })
	}
}

var keepContext sync.Once

func table(t *testing.T, name string) calls.Table {
	if name == "real" {
		table, err := libcuda.Open()
		if err != nil {
			require.Contains(t, []string{"", "0"}, os.Getenv("PURECUDA_REQUIRE_GPU"), err.Error())
			t.Skip(err)
		}
		if !testutil.IsChild(t) { // making a context is slow
			keepContext.Do(func() { testutil.Must(table.DevicePrimaryCtxRetain(0))(t) })
		}
		return table
	}
	cfg := sim.Config{Devices: 2, Kernels: map[string]*sim.Kernel{}}
	for name, fn := range goKernels {
		cfg.Kernels[name] = testutil.Must(sim.NewKernel(fn))(t)
	}
	s := testutil.Must(sim.New(cfg))(t)
	t.Cleanup(func() {
		assert.Empty(t, s.Violations())
		assert.Zero(t, s.Live())
		untested = slices.DeleteFunc(untested, func(method string) bool { return s.Calls("cu"+method) != 0 })
	})
	return s
}

func open(t *testing.T, table calls.Table) *gpu { return openOrdinal(t, table, 0) }

func openOrdinal(t *testing.T, table calls.Table, ordinal int) *gpu {
	g := &gpu{Table: table, t: t}
	g.dev = testutil.Must(g.DeviceGet(ordinal))(t)
	g.c = testutil.Must(g.DevicePrimaryCtxRetain(g.dev))(t)
	g.atEnd(func() error { return g.DevicePrimaryCtxRelease(g.dev) })
	g.s = g.stream()
	return g
}

func codeOf(err error) (code cu.Result) {
	if err != nil && !errors.As(err, &code) {
		return 1 << 20 // no driver's code
	}
	return code
}

// is checks a call's code. It does not end the test, so one run shows every difference.
func (g *gpu) is(want cu.Result, err error, what ...any) bool {
	g.t.Helper()
	got := codeOf(err)
	if got != want {
		g.t.Errorf("%s: got %d %s, want %d %s", fmt.Sprint(what...), int(got), got.String(), int(want), want.String())
	}
	return got == want
}

func (g *gpu) ok(err error) {
	g.t.Helper()
	g.is(cu.Success, err, "call")
}

// misuse checks a call's code, and that the simulator also recorded a violation.
func (g *gpu) misuse(want cu.Result, err error, what string) {
	g.t.Helper()
	g.is(want, err, what)
	if s, ok := g.Table.(*sim.Sim); ok {
		assert.Len(g.t, s.Violations(), 1, what)
	}
}

func (g *gpu) atEnd(release func() error) {
	g.t.Helper()
	g.t.Cleanup(func() {
		g.t.Helper()
		g.is(cu.Success, release(), "clean-up")
	})
}

func (g *gpu) attribute(attr cu.DeviceAttribute) int {
	return testutil.Must(g.DeviceGetAttribute(g.dev, attr))(g.t)
}

func (g *gpu) needs(feature cu.DeviceAttribute) {
	if n, err := g.DeviceGetAttribute(g.dev, feature); err != nil || n == 0 {
		g.t.Skipf("the device lacks attribute %v", feature)
	}
}

func (g *gpu) stream() cu.Stream {
	s := testutil.Must(g.StreamCreate(g.c, 0))(g.t)
	g.atEnd(func() error { return g.StreamDestroy(g.c, s) })
	return s
}

func (g *gpu) event(flags calls.EventFlags) cu.Event {
	e := testutil.Must(g.EventCreate(g.c, flags))(g.t)
	g.atEnd(func() error { return g.EventDestroy(g.c, e) })
	return e
}

func (g *gpu) sync() {
	g.t.Helper()
	g.ok(g.StreamSynchronize(g.c, g.s))
}

// zeros allocates device memory and clears it.
func (g *gpu) zeros(size int) cu.DevicePtr {
	p := testutil.Must(g.MemAlloc(g.c, size))(g.t)
	g.atEnd(func() error { g.sync(); return g.MemFree(g.c, p) })
	g.ok(g.MemsetAsync(g.c, p, 0, 1, size, g.s))
	g.sync()
	return p
}

func (g *gpu) pinned(size int) []byte {
	mem := testutil.Must(g.MemHostAlloc(g.c, size, calls.HostPortable|calls.HostDeviceMap))(g.t)
	g.atEnd(func() error { g.sync(); return g.MemFreeHost(g.c, mem) })
	clear(mem)
	return mem
}

func (g *gpu) managed(size int) (cu.DevicePtr, []byte) {
	g.needs(cu.DeviceAttributeConcurrentManagedAccess)
	p, mem, err := g.MemAllocManaged(g.c, size)
	require.NoError(g.t, err)
	g.atEnd(func() error { g.sync(); return g.MemFree(g.c, p) })
	return p, mem
}

func (g *gpu) read(p cu.DevicePtr, size int) []byte {
	g.t.Helper()
	b := make([]byte, size)
	g.ok(g.MemcpyDtoHAsync(g.c, b, p, g.s))
	return b
}

func (g *gpu) words(p cu.DevicePtr, n int) []uint32 {
	g.t.Helper()
	w := make([]uint32, n)
	testutil.Must(binary.Decode(g.read(p, 4*n), binary.LittleEndian, w))(g.t)
	return w
}

// same compares without printing megabytes.
func (g *gpu) same(want, got []byte, what string) {
	g.t.Helper()
	assert.True(g.t, bytes.Equal(want, got), "%s: the bytes differ", what)
}

func (g *gpu) hostFunc(s cu.Stream, fn func()) {
	g.t.Helper()
	f := calls.NewHostFunc(fn)
	g.t.Cleanup(f.Delete)
	g.ok(g.LaunchHostFunc(g.c, s, f))
}

// stall holds a stream until resume is called, or the test or patience ends.
func (g *gpu) stall(s cu.Stream) (resume func()) {
	gate := make(chan struct{})
	resume = sync.OnceFunc(func() { close(gate) })
	g.hostFunc(s, func() {
		select {
		case <-gate:
		case <-time.After(patience):
			g.t.Error("a stream was stalled for too long")
		}
	})
	g.t.Cleanup(resume)
	return resume
}

func (g *gpu) eventually(done func() (bool, error)) {
	g.t.Helper()
	for end := time.Now().Add(patience); !testutil.Must(done())(g.t); {
		require.True(g.t, time.Now().Before(end), "the work never finished")
	}
}

func (g *gpu) module(ptx string) cu.Module {
	m, log, err := g.ModuleLoadData(g.c, []byte(ptx+"\x00"))
	require.NoError(g.t, err, log)
	g.atEnd(func() error { g.sync(); return g.ModuleUnload(g.c, m) })
	return m
}

func (g *gpu) kernel(name string) cu.Function {
	return testutil.Must(g.ModuleGetFunction(g.c, g.module(kernelsPTX), name))(g.t)
}

// launch describes one block of the given threads.
func launch(f cu.Function, threads uint32, args ...any) *calls.Launch {
	l := &calls.Launch{Function: f, Grid: [3]uint32{1, 1, 1}, Block: [3]uint32{threads, 1, 1}}
	for _, arg := range args {
		room := aligned(binary.Size(arg), 128)
		if _, err := binary.Encode(room, binary.LittleEndian, arg); err != nil {
			panic(err)
		}
		l.Args = append(l.Args, room)
	}
	return l
}

// addr is the address of host memory that does not move.
func addr(b []byte) uintptr { return uintptr(unsafe.Pointer(&b[0])) }

// aligned is never inlined, so that its result is on the heap.
//
//go:noinline
func aligned(size, align int) []byte {
	b := make([]byte, size+align)
	return b[align-int(addr(b)%uintptr(align)):][:size:size]
}

func random(size int) []byte {
	b := aligned(size, 4096)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(b)
	return b
}
