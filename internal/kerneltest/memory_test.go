package kerneltest

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/kernel"
)

func TestLoadsAndStoresOf128Bits(t *testing.T) {
	f32, f64, u16, u8 := random[float32](4*32, 0, 1000), random[float64](2*32, 0, 1000), random[uint16](8*32, 0, 60000), random[byte](16*32, 0, 256)
	want := []any{reversedIn(f32, 4), reversedIn(f64, 2), reversedIn(u16, 8), reversedIn(u8, 16)}

	s := newStream(t)
	a, b, c, d := gputest.Upload(t, s, f32), gputest.Upload(t, s, f64), gputest.Upload(t, s, u16), gputest.Upload(t, s, u8)
	require.NoError(t, runVectors(driver.Cover(32, 32), f32, f64, u16, u8))
	assert.Equal(t, want, []any{f32, f64, u16, u8})
	require.NoError(t, launchVectors(s, driver.Cover(32, 32), a, b, c, d))
	assert.Equal(t, want, []any{gputest.Download(t, s, a), gputest.Download(t, s, b), gputest.Download(t, s, c), gputest.Download(t, s, d)})

	require.NoError(t, launchVectors(s, driver.Cover(1, 1), a.Slice(1, 9), b, c, d))
	assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "not aligned to 16 bytes")
}

func reversedIn[T any](x []T, n int) []T {
	x = slices.Clone(x)
	for group := range slices.Chunk(x, n) {
		slices.Reverse(group)
	}
	return x
}

func TestHintsChangeNoValue(t *testing.T) {
	in := []mixed{{-1, 2.5, [3]uint16{3, 4, 5}}, {6, -7, [3]uint16{8, 9, 65535}}}
	for i, got := range onBoth(t, driver.Cover(2, 2), 2, in, runHints, launchHints) {
		assert.Equal(t, [3]mixed{in[i], in[i], in[i]}, got)
	}
}

func TestHalvesRoundAsOnTheHost(t *testing.T) {
	in := []float32{0, 65504, 65519.99, 65520, 0x1p-24, 0x1p-25, 0x1.8p-25, 1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-8, math.MaxFloat32, kernel.Inf(-1)}
	for _, bits := range random[uint32](500, 0x30000000, 0x48000000) {
		in = append(in, math.Float32frombits(bits|bits<<31))
	}
	for i, got := range onBoth(t, driver.Cover(64, 64), len(in), in, runHalves, launchHalves) {
		h, b := alloc.ToFloat16(in[i]), alloc.ToBFloat16(in[i])
		require.Equal(t, halved{h, b, h.Float32(), b.Float32()}, got, in[i])
	}
}

func TestTensorCoreProduct(t *testing.T) {
	t.Run("Float16", func(t *testing.T) { testProduct(t, kernel.ToFloat16, runProductFloat16, launchProductFloat16) })
	t.Run("BFloat16", func(t *testing.T) { testProduct(t, kernel.ToBFloat16, runProductBFloat16, launchProductBFloat16) })
}

func testProduct[T any](t *testing.T, convert func(float32) T,
	run func(driver.LaunchConfig, []float32, []T, []T, int, int) error,
	launch func(*driver.Stream, driver.LaunchConfig, alloc.Buffer[float32], alloc.Buffer[T], alloc.Buffer[T], int, int) error,
) {
	// Small integers make every sum exact.
	const m, n, depth = 32, 48, 64
	a32, b32, c := random[float32](m*depth, -9, 9), random[float32](depth*n, -9, 9), random[float32](m*n, -99, 99)
	want := slices.Clone(c)
	for i := range want {
		for k := range depth {
			want[i] += a32[i/n*depth+k] * b32[k*n+i%n]
		}
	}
	a, b := convertAll(a32, convert), convertAll(b32, convert)
	s := newStream(t)
	onC, onA, onB := gputest.Upload(t, s, c), gputest.Upload(t, s, a), gputest.Upload(t, s, b)
	config := driver.LaunchConfig{Grid: driver.Dim{X: n / 16, Y: m / 16}, Block: driver.Dim{X: 32}}
	require.NoError(t, run(config, c, a, b, n, depth))
	assert.Equal(t, want, c)
	requireLaunched(t, launch(s, config, onC, onA, onB, n, depth))
	assert.Equal(t, want, gputest.Download(t, s, onC))

	for message, wrong := range map[string]struct{ threads, length int }{"all 32 lanes": {31, len(b)}, "does not fit": {32, len(b) - 1}} {
		config.Block.X = wrong.threads
		assert.Contains(t, asPanic(t, run(config, c, a, b[:wrong.length], n, depth)).Message, message)
		require.NoError(t, launch(s, config, onC, onA, onB.Slice(0, wrong.length), n, depth))
		assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, message)
	}
}

func convertAll[T any](x []float32, convert func(float32) T) (converted []T) {
	for _, v := range x {
		converted = append(converted, convert(v))
	}
	return converted
}

func TestCopyAsyncFillsWhatTheSourceLacks(t *testing.T) {
	for _, n := range []int{128, 101, 0} {
		in := random[float32](n, 1, 1000)
		for i, got := range onBoth(t, driver.Cover(32, 32), 128, in, runCopyAsync, launchCopyAsync) {
			want := [4]float32{0, 0, 0, -1}
			if from := 127 - i; from < n {
				want = [4]float32{in[from], in[from], in[from], in[from]}
			}
			require.Equal(t, want, got, "element %d of %d", i, n)
		}
	}

	s := newStream(t)
	require.NoError(t, launchCopyAsync(s, driver.Cover(32, 32), gputest.Make[[4]float32](t, s, 128), gputest.Make[float32](t, s, 129).Slice(1, 129)))
	assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "not aligned")
}
