// Package compare tests the kernel compiler: it runs Go functions natively and,
// compiled, on a device, and requires the same results and the same panics.
//
// The compiler's tests generate a test program that calls [Run]. That program
// needs no Go toolchain, so it can be taken to a machine with a GPU.
package compare

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// The lengths of a case's slices, and the threads that run it.
const (
	InLen   = 48
	OutLen  = 64
	threads = 64
)

// Case is a function that each thread calls with its number, a small number that
// all share, and slices of its own. Its results must be the same bit for bit,
// unless its name ends in Approx: they are then float64s that must be close.
type Case struct {
	Name string
	Func func(id, n int, in, out []uint64)
}

// Compiled is a case's kernel. Its parameters are the first thread that is to call
// the case, the number that are, n, InLen, OutLen, and the slices of all threads.
type Compiled struct {
	PTX           string
	General, Fast string // the entries
	Sites         []Site
}

// Site is a compiler.Site.
type Site struct {
	File string
	Line int
	Text string
}

// Run tests each case against its entry in a JSON list of [Compiled].
func Run(t *testing.T, cases []Case, compiledJSON string) {
	var compiled []Compiled
	require.NoError(t, json.Unmarshal([]byte(compiledJSON), &compiled))
	require.Len(t, compiled, len(cases))
	for i, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			dev := gputest.Device(t)
			module := testutil.Must(dev.LoadModule([]byte(compiled[i].PTX)))(t)
			defer module.Close()
			r := &runner{t: t, Case: c, sites: compiled[i].Sites, stream: gputest.Stream(t, dev)}
			general := testutil.Must(module.Kernel(compiled[i].General))(t)
			fast := testutil.Must(module.Kernel(compiled[i].Fast))(t)
			for _, n := range []int{0, 3, 13, 40} {
				r.compare(n, general, fast)
			}
			r.compare(-2, general)
			assert.True(t, r.sawSomething, "the case neither wrote nor panicked")
		})
	}
}

type runner struct {
	Case
	t            *testing.T
	sites        []Site
	stream       *driver.Stream
	sawSomething bool
}

// inputs returns numbers that are small, or near a boundary of some integer type,
// or the bits of floats, or anything.
func inputs(seed uint64) []uint64 {
	random := rand.New(rand.NewPCG(seed, 1))
	floats := []float64{
		0, math.Copysign(0, -1), 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-310, 1e-40, 1e39, 1e300, 1 << 24, 1<<53 + 2,
		math.Inf(1), math.Inf(-1), math.NaN(), math.Pi, math.MaxFloat64,
	}
	in := make([]uint64, threads*InLen)
	for i := range in {
		switch random.IntN(8) {
		case 0, 1:
			in[i] = uint64(random.IntN(12) - 2)
		case 2:
			in[i] = uint64(random.IntN(70))
		case 3:
			in[i] = uint64(1-2*random.IntN(2))<<[]int{7, 8, 15, 16, 30, 31, 32, 63}[random.IntN(8)] + uint64(random.IntN(3)-1)
		case 4:
			in[i] = math.Float64bits(floats[random.IntN(len(floats))])
		case 5:
			in[i] = math.Float64bits(random.NormFloat64() * 10)
		default:
			in[i] = random.Uint64()
		}
	}
	return in
}

func (r *runner) compare(n int, kernels ...*driver.Kernel) {
	in, want := inputs(uint64(n)), make([]uint64, threads*OutLen)
	panics := make([]string, threads)
	for id := range threads {
		panics[id] = r.native(id, n, slices.Clone(in[id*InLen:][:InLen])[:InLen:InLen], want[id*OutLen:][:OutLen:OutLen])
	}
	panicked := slices.ContainsFunc(panics, func(p string) bool { return p != "" })
	r.sawSomething = r.sawSomething || panicked || slices.Max(want) > 0

	for _, k := range kernels {
		label := fmt.Sprintf("%s with n = %d", k.Name(), n)
		got, id, message := r.launch(k, 0, threads, n, in)
		for i := range want {
			if !r.agree(want[i], got[i]) {
				r.t.Fatalf("%s: thread %d has out[%d] = %#x, and natively %#x\nin = %#x\nnative panic: %q", label,
					i/OutLen, i%OutLen, got[i], want[i], in[i/OutLen*InLen:][:InLen], panics[i/OutLen])
			}
		}
		require.Equal(r.t, panicked, message != "", "%s: whether a thread panicked: %s", label, message)
		if panicked {
			require.Equal(r.t, panics[id], message, "%s: thread %d", label, id)
		}

		// A launch reports one panic, so launch one thread for each other kind.
		seen := map[string]bool{"": true, kindOf(message): true}
		for id, p := range panics {
			if !seen[kindOf(p)] {
				seen[kindOf(p)] = true
				_, _, message := r.launch(k, id, 1, n, in)
				require.Equal(r.t, p, message, "%s: thread %d alone", label, id)
			}
		}
	}
}

// kindOf drops the numbers from a panic's message, but not from its place.
func kindOf(message string) string {
	place, text, _ := strings.Cut(message, " ")
	return place + strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return -1
		}
		return r
	}, text)
}

func (r *runner) agree(want, got uint64) bool {
	if want == got || !strings.HasSuffix(r.Name, "Approx") {
		return want == got
	}
	x, y := math.Float64frombits(want), math.Float64frombits(got)
	return math.Abs(x-y) <= 1e-13*math.Abs(x)+1e-300
}

// native calls the case, and returns the place and message of its panic, if any.
func (r *runner) native(id, n int, in, out []uint64) (message string) {
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		message = "panic: " + fmt.Sprint(value)
		if err, ok := value.(runtime.Error); ok {
			message = strings.TrimPrefix(err.Error(), "runtime error: ")
		}
		for depth := 1; ; depth++ {
			if _, file, line, ok := runtime.Caller(depth); !ok || strings.Contains(file, "/testdata/") {
				message = fmt.Sprintf("%s:%d: %s", path.Base(file), line, message)
				return
			}
		}
	}()
	r.Func(id, n, in, out)
	return ""
}

type panicRecord struct {
	State, Site   uint32
	X, Y          uint64
	Block, Thread [3]uint32
	Tag, _        uint64
}

// launch returns the output of a launch, and the thread and message of its panic.
func (r *runner) launch(k *driver.Kernel, first, count, n int, in []uint64) (out []uint64, id int, message string) {
	const block, tag = 32, 0xfeed
	t, s := r.t, r.stream
	input, output := gputest.Upload(t, s, in), gputest.Upload(t, s, make([]uint64, threads*OutLen))
	records := gputest.Upload(t, s, make([]panicRecord, 1))
	require.NoError(t, s.Launch(k, driver.Cover(threads, block), int64(first), int64(count), int64(n), int64(InLen), int64(OutLen),
		input, int64(input.Len()), output, int64(output.Len()), records, uint64(tag)))
	out = gputest.Download(t, s, output)
	record := gputest.Download(t, s, records)[0]
	if record.State == 0 {
		return out, 0, ""
	}
	require.Equal(t, [2]uint64{2, tag}, [2]uint64{uint64(record.State), record.Tag})
	site := r.sites[record.Site]
	text := strings.NewReplacer("{{", "{",
		"{x}", fmt.Sprint(int64(record.X)), "{y}", fmt.Sprint(int64(record.Y)), "{ux}", fmt.Sprint(record.X), "{uy}", fmt.Sprint(record.Y),
		"{fx}", fmt.Sprint(math.Float64frombits(record.X)), "{bx}", fmt.Sprint(record.X != 0)).Replace(site.Text)
	return out, int(record.Block[0]*block + record.Thread[0]), fmt.Sprintf("%s:%d: %s", path.Base(site.File), site.Line, text)
}
