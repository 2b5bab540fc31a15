package matrix_test

import (
	"bytes"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

var (
	gpuTrials = flag.Int("trials", 64, "how many sets of operands the comparison with a GPU tries for each product")
	gpuSeed   = flag.Uint64("seed", 2, "the seed of those operands")
	record    = flag.String("record", "", "write the GPU's answers to this file, to replace "+answersPath)
)

const (
	answersPath   = "testdata/answers.txt"
	answersHeader = "# Checksums of an sm_90 GPU's answers, version 1. See TestAgainstRecordedAnswers."
)

// runner runs the kernel of the ith form on some trials' input, and returns their output.
type runner func(t testing.TB, i int, input []byte) []byte

func newRunner(t testing.TB, dev *driver.Device, forms []form) runner {
	m := testutil.Must(dev.LoadModule(module(forms)))(t)
	return func(t testing.TB, i int, input []byte) []byte {
		s, trials := gputest.Stream(t, dev), len(input)/forms[i].inputSize()
		defer s.Close()
		in, out := gputest.Upload(t, s, input), gputest.Make[byte](t, s, trials*forms[i].outputSize())
		defer in.Close()
		defer out.Close()
		require.NoError(t, s.Launch(testutil.Must(m.Kernel(fmt.Sprint("form", i)))(t), driver.Cover(32*trials, 32), in, out), forms[i])
		return gputest.Download(t, s, out)
	}
}

// answer returns a form's line in the file of answers.
func answer(t *testing.T, forms []form, i int, run runner) string {
	f, trials := forms[i], 1
	if f.isProduct() {
		if trials = 2; exponentBits[f.result.element] > 0 && strings.Contains(f.mnemonic, ".row.col.") {
			trials = 2 * distributions
		}
	}
	return fmt.Sprintf("%08x %v", crc32.ChecksumIEEE(run(t, i, f.input(1, trials))), f)
}

// After a change to the forms or their operands, record the answers again on
// an sm_90 GPU, with -run TestAgainstGPU -record testdata/answers.txt.
func TestAgainstRecordedAnswers(t *testing.T) {
	forms := allForms()
	lines := strings.FieldsFunc(string(testutil.Must(os.ReadFile(answersPath))(t)), func(r rune) bool { return r == '\n' || r == '\r' })
	require.Equal(t, answersHeader, lines[0])
	require.Len(t, lines[1:], len(forms))
	step := 1
	if testutil.RaceEnabled() {
		step = 11
	}
	var chosen []form
	for i := 0; i < len(forms); i += step {
		chosen = append(chosen, forms[i])
	}
	run := newRunner(t, cudatest.Simulated(t), chosen)
	for i := range chosen {
		if got, want := answer(t, chosen, i, run), lines[1+i*step]; got != want {
			t.Errorf("got %s, and the GPU gave %s", got, want)
		}
	}
}

func TestAgainstGPU(t *testing.T) {
	dev := cudatest.GPU(t)
	if info := testutil.Must(dev.Info())(t); info.Capability != (driver.Version{Major: 9}) || info.Driver.Major == 12 && info.Driver.Minor < 8 {
		t.Skip("needs an sm_90 GPU, since others round differently, and CUDA 12.8")
	}
	forms := allForms()
	onGPU, interpreted := newRunner(t, dev, forms), newRunner(t, cudatest.Simulated(t), forms)
	answers := make([]string, len(forms))
	var compared atomic.Int64
	t.Run("form", func(t *testing.T) {
		for i, f := range forms {
			t.Run(f.String(), func(t *testing.T) {
				t.Parallel()
				if *record != "" {
					answers[i] = answer(t, forms, i, onGPU)
				}
				trials := 4
				if f.isProduct() {
					trials = *gpuTrials
				}
				input := f.input(*gpuSeed, trials)
				got, want, size := interpreted(t, i, input), onGPU(t, i, input), max(widths[f.result.element]/8, 1)
				compared.Add(int64(len(want) / size))
				for at := 0; at < len(want); at += size {
					if g, w := got[at:at+size], want[at:at+size]; !bytes.Equal(g, w) {
						t.Fatalf("trial %d, output byte %d: got % x, and the GPU gave % x", at/f.outputSize(), at%f.outputSize(), g, w)
					}
				}
			})
		}
	})
	t.Logf("compared %d values of %d forms", compared.Load(), len(forms))
	if *record != "" {
		require.NoError(t, os.WriteFile(*record, []byte(answersHeader+"\n"+strings.Join(answers, "\n")+"\n"), 0o644))
	}
}

func BenchmarkProduct(b *testing.B) {
	const trials = 256
	f := product("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
	run, input := newRunner(b, cudatest.Simulated(b), []form{f}), bytes.Repeat(f.input(1, 1), trials)
	for b.Loop() {
		run(b, 0, input)
	}
	b.ReportMetric(float64(b.N)*trials*16*8*16/b.Elapsed().Seconds(), "multiplications/s")
}
