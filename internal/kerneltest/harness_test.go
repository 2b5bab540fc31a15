package kerneltest

import (
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/kernel"
)

func newStream(t testing.TB) *driver.Stream { return gputest.Stream(t, cudatest.Device(t)) }

// onBoth runs a kernel of an output and an input, on the CPU and on a device. It
// expects the same output of both, and returns it.
func onBoth[Out, In any](t *testing.T, config driver.LaunchConfig, n int, in []In,
	run func(driver.LaunchConfig, []Out, []In) error,
	launch func(*driver.Stream, driver.LaunchConfig, alloc.Buffer[Out], alloc.Buffer[In]) error,
) []Out {
	t.Helper()
	native := make([]Out, n)
	require.NoError(t, run(config, native, in))
	s := newStream(t)
	out := gputest.Make[Out](t, s, n)
	requireLaunched(t, launch(s, config, out, gputest.Upload(t, s, in)))
	require.Equal(t, native, gputest.Download(t, s, out), "the device differs from the CPU")
	return native
}

// requireLaunched skips the test on a GPU that is too old for the kernel.
func requireLaunched(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	require.NoError(t, err)
}

// random returns n numbers from least up to limit.
func random[T kernel.Number](n, least, limit int) []T {
	r := rand.New(rand.NewPCG(uint64(n), 1))
	x := make([]T, n)
	for i := range x {
		x[i] = T(least + r.IntN(limit-least))
	}
	return x
}

func asPanic(t *testing.T, err error) kernel.PanicError {
	t.Helper()
	var p *kernel.PanicError
	require.ErrorAs(t, err, &p)
	return *p
}

// lineOf returns the number of the line in a file that holds a text.
func lineOf(t *testing.T, file, text string) int {
	t.Helper()
	before, _, found := strings.Cut(string(testutil.Must(os.ReadFile(file))(t)), text)
	assert.True(t, found, text)
	return strings.Count(before, "\n") + 1
}
