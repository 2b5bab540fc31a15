package interp_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/testutil"
)

const header = ".version 8.5\n.target sm_90\n.address_size 64\n"

// kernel wraps a body in a kernel "k" that takes two pointers. It declares
// registers %p0, %h0, %r0, %f0, %d0 and so on, and sets these:
//
//	%x, %y      the pointers
//	%t, %b, %i  the thread's index in its block, the block's, and the thread's in the grid
//	%xi, %yi    the addresses of word %i
//	%s, %st     the shared addresses of the array "words" and of its word %t
//
// Declarations that go outside the kernel come before a line "---".
func kernel(body string) string {
	outside, inside, found := strings.Cut(body, "\n---\n")
	if !found {
		outside, inside = "", body
	}
	return header + outside + `
.visible .entry k(.param .u64 x, .param .u64 y)
{
	.shared .align 16 .b32 words[256];
	.reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<16>, %t, %b, %i, %s, %st; .reg .f32 %f<8>; .reg .b64 %d<8>, %x, %y, %xi, %yi;
	ld.param.u64 %x, [x]; ld.param.u64 %y, [y];
	mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %i, %ntid.x; mad.lo.u32 %i, %b, %i, %t;
	mad.wide.u32 %xi, %i, 4, %x; mad.wide.u32 %yi, %i, 4, %y;
	mov.u32 %s, words; mad.lo.u32 %st, %t, 4, %s;
` + inside + "\n}\n"
}

// lineOf returns how a report names the line of source that has the marker.
func lineOf(t testing.TB, source, marker string) string {
	before, _, found := strings.Cut(source, marker)
	require.True(t, found, "no %q in the kernel", marker)
	return fmt.Sprintf("PTX line %d", strings.Count(before, "\n")+1)
}

func shape(blocks, threads int) driver.LaunchConfig {
	return driver.LaunchConfig{Grid: driver.Dim{X: blocks}, Block: driver.Dim{X: threads}}
}

// rig is a stream and a loaded module, which last as long as the test.
type rig struct {
	t      testing.TB
	stream *driver.Stream
	module *driver.Module
}

func newRig(t testing.TB, dev *driver.Device, source string) *rig {
	t.Helper()
	return &rig{t, testutil.Must(dev.NewStream())(t), testutil.Must(dev.LoadModule([]byte(source)))(t)}
}

func (r *rig) upload(data []byte) alloc.Buffer[byte] {
	r.t.Helper()
	b := testutil.Must(alloc.Make[byte](r.stream, len(data), alloc.Uninitialized()))(r.t)
	require.NoError(r.t, async.Upload(r.t.Context(), r.stream, b, data))
	return b
}

// run launches a kernel and waits for it. An argument that is a slice of
// integers is copied to a buffer before, and back afterwards.
func (r *rig) run(name string, config driver.LaunchConfig, args ...any) error {
	r.t.Helper()
	passed, buffers := append([]any(nil), args...), map[int]alloc.Buffer[byte]{}
	for i, arg := range args {
		switch arg.(type) {
		case []byte, []uint32, []uint64:
			buffers[i] = r.upload(testutil.Must(binary.Append(nil, binary.LittleEndian, arg))(r.t))
			passed[i] = buffers[i]
			defer buffers[i].Close()
		}
	}
	if err := r.stream.Launch(testutil.Must(r.module.Kernel(name))(r.t), config, passed...); err != nil {
		return err
	}
	if err := r.stream.Wait(r.t.Context()); err != nil {
		return err
	}
	for i, b := range buffers {
		data := make([]byte, b.Len())
		require.NoError(r.t, async.Download(r.t.Context(), async.Blocking(r.stream), data, b))
		testutil.Must(binary.Decode(data, binary.LittleEndian, args[i]))(r.t)
	}
	return nil
}

// table returns f(0) to f(n-1).
func table(n int, f func(i uint32) uint32) []uint32 {
	values := make([]uint32, n)
	for i := range values {
		values[i] = f(uint32(i))
	}
	return values
}
