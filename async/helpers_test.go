package async_test

import (
	"bytes"
	"context"
	_ "embed"
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/plain"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides.
	checks := "40"
	if os.Getenv("PURECUDA_REQUIRE_GPU") == "1" {
		checks = "60"
	} else if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		checks = "12"
	}
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": checks, "rapid.nofailfile": "true", "rapid.shrinktime": "2s"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	goleak.VerifyTestMain(m)
}

//go:embed testdata/kernels.ptx
var kernelsPTX []byte

// withKernels adds a Go function for the kernel affine to a simulator's options.
// It gets too many elements for the interpreter under the race detector.
func withKernels(options ...cudatest.Option) []cudatest.Option {
	return append(options, cudatest.Kernel("affine", func(g cudatest.Grid, out, in []uint32, n int64) {
		copy(out, affine(in[:min(n, g.Size())]))
	}))
}

func affine(in []uint32) []uint32 {
	out := make([]uint32, len(in))
	for i, v := range in {
		out[i] = 3*v + 1
	}
	return out
}

func sum(row []uint32) (total uint32) {
	for _, v := range row {
		total += v
	}
	return total
}

// fixture is a device with a stream and the kernels.
type fixture struct {
	t   testing.TB
	ctx context.Context
	dev *driver.Device
	s   *driver.Stream
	mod *driver.Module
}

func fixtureOf(t testing.TB, dev *driver.Device) *fixture {
	mod, err := dev.LoadModule(kernelsPTX)
	require.NoError(t, err)
	return &fixture{t, t.Context(), dev, gputest.Stream(t, dev), mod}
}

// newFixture uses the GPU if there is one.
func newFixture(t testing.TB) *fixture { return fixtureOf(t, cudatest.Device(t, withKernels()...)) }

func simulatedFixture(t testing.TB, options ...cudatest.Option) *fixture {
	return fixtureOf(t, cudatest.Simulated(t, withKernels(options...)...))
}

func (r *fixture) launch(s *driver.Stream, name string, config driver.LaunchConfig, args ...any) error {
	k, err := r.mod.Kernel(name)
	if err != nil {
		return err
	}
	return s.Launch(k, config, args...)
}

func (r *fixture) affine(s *driver.Stream, out, in alloc.Buffer[uint32]) error {
	return r.launch(s, "affine", driver.Cover(in.Len(), 256), out, in, int64(in.Len()))
}

func (r *fixture) pipeline() *async.Pipeline {
	p, err := async.NewPipeline(r.dev)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = p.Close() })
	return p
}

// copiers returns one of each kind.
func (r *fixture) copiers() []async.Copier {
	return []async.Copier{r.s, async.Blocking(r.s), r.pipeline()}
}

// finish waits for what has been queued on c.
func (r *fixture) finish(t require.TestingT, c async.Copier) {
	done, err := async.Checkpoint(c)
	require.NoError(t, err)
	require.NoError(t, done.Wait(r.ctx))
}

// stall holds up a pipeline's stream, but not its goroutine.
func (r *fixture) stall(p *async.Pipeline) (release func()) {
	s := gputest.Stream(r.t, r.dev)
	release = gputest.Stall(r.t, s)
	stalled, err := async.Checkpoint(s)
	require.NoError(r.t, err)
	require.NoError(r.t, async.After(r.ctx, p, stalled))
	return release
}

// ready returns a zeroed buffer that any stream can use, until the test ends.
func ready[T any](t testing.TB, dev *driver.Device, kind alloc.Kind, n int) alloc.Buffer[T] {
	buf, err := alloc.New[T](dev, kind, n)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, buf.Close()) })
	return buf
}

// arena is a buffer and what it should hold.
type arena struct {
	alloc.Buffer[byte]
	want []byte
}

func (r *fixture) arena(kind alloc.Kind, size int) arena {
	a := arena{ready[byte](r.t, r.dev, kind, size), bytes.Clone(randomData()[size%1021*101+int(kind)*7:][:size])}
	a.reset(r.t, r)
	return a
}

// arenas returns one of each kind. Managed memory is slow, so that one is small.
func (r *fixture) arenas(size int) []arena {
	return []arena{r.arena(alloc.DeviceMemory, size), r.arena(alloc.PinnedMemory, size), r.arena(alloc.ManagedMemory, min(size, 256<<10))}
}

func (a arena) reset(t require.TestingT, r *fixture) {
	require.NoError(t, async.Upload(r.ctx, async.Blocking(r.s), a.Buffer, a.want))
}

// verify checks every byte, and leaves the arena right for the next case.
func (a arena) verify(t require.TestingT, r *fixture) {
	got := make([]byte, len(a.want))
	require.NoError(t, async.Download(r.ctx, r.s, got, a.Buffer))
	if !bytes.Equal(a.want, got) {
		a.reset(t, r)
		requireSame(t, a.want, got)
	}
}

// requireSame is require.Equal for slices too long to print.
func requireSame[T comparable](t require.TestingT, want, got []T) {
	require.Equal(t, len(want), len(got)) //nolint:testifylint // Len would print the slice
	if bytes.Equal(plain.Bytes(want), plain.Bytes(got)) {
		return
	}
	for i := range want {
		if want[i] != got[i] {
			require.Equal(t, want[i], got[i], "element %d of %d", i, len(want))
		}
	}
}

func words(seed uint64, n int) []uint32 {
	source := rand.NewPCG(seed, 0)
	x := make([]uint32, n)
	for i := range x {
		x[i] = uint32(source.Uint64())
	}
	return x
}

// pick draws from things that are too large for rapid to print.
func pick[T any](t *rapid.T, label string, from []T) T {
	return from[rapid.IntRange(0, len(from)-1).Draw(t, label)]
}

// drawSize draws up to most, with every magnitude as likely as any other.
func drawSize(t *rapid.T, label string, most int) int {
	r := drawRand(t, label)
	return r.IntN(most>>r.IntN(bitsOf(most)+1) + 1)
}

func bitsOf(n int) (bits int) {
	for ; n > 7; n >>= 1 {
		bits++
	}
	return bits
}

func drawRand(t *rapid.T, label string) *rand.Rand {
	return rand.New(rand.NewPCG(rapid.Uint64().Draw(t, label), uint64(len(label))))
}

func drawBytes(t *rapid.T, size int) []byte {
	return bytes.Clone(randomData()[drawRand(t, "data").IntN(1<<20):][:size])
}

func hostOf[T any](t testing.TB, buf alloc.Buffer[T]) []T {
	host, err := buf.Host()
	require.NoError(t, err)
	return host
}
