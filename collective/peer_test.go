package collective_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/measure"
	"github.com/purecuda/purecuda/internal/testutil"
)

// This file has a rank in Go that obeys the same commands as scripts/peers/collective.py, so that
// a communicator can be made of either kind or both.

func ramp(rank, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(i%251 + rank)
	}
	return x
}

func sumOfRamps(size, n int) []float32 {
	x := ramp(0, n)
	for i := range x {
		x[i] = x[i]*float32(size) + float32(size*(size-1)/2)
	}
	return x
}

func serve(t *testing.T, r *rank, commands io.Reader, answers io.Writer) {
	buffers := map[int][2]alloc.Buffer[float32]{}
	for lines := bufio.NewScanner(commands); lines.Scan(); {
		if lines.Text() == "check" {
			checkEachOperation(t, r)
			fmt.Fprintln(answers, "answer")
			continue
		}
		var n, calls int
		testutil.Must(fmt.Sscanf(lines.Text(), "time %d %d", &n, &calls))(t)
		_, again := buffers[n]
		if !again {
			buffers[n] = [2]alloc.Buffer[float32]{gputest.Make[float32](t, r.s, n), gputest.Upload(t, r.s, ramp(r.Rank(), n))}
		}
		total, host := timeCalls(t, r, collective.AllReduce(buffers[n][0], buffers[n][1], collective.Sum), calls)
		if !again {
			holds(t, r, buffers[n][0], sumOfRamps(r.Size(), n))
		}
		fmt.Fprintln(answers, "answer", total.Nanoseconds(), host.Nanoseconds())
	}
}

func checkEachOperation(t *testing.T, r *rank) {
	const part = 1000
	n, last := part*r.Size(), r.Size()-1
	src, dst, total := gputest.Upload(t, r.s, ramp(r.Rank(), n)), gputest.Make[float32](t, r.s, n), sumOfRamps(r.Size(), n)

	r.run(t, collective.AllReduce(dst, src, collective.Sum))
	holds(t, r, dst, total, "all-reduce")
	if r.run(t, collective.Reduce(dst, src, collective.Min, last)); r.Rank() == last {
		holds(t, r, dst, ramp(0, n), "reduce")
	}
	r.run(t, collective.ReduceScatter(dst.Slice(0, part), src, collective.Sum))
	holds(t, r, dst.Slice(0, part), total[part*r.Rank():][:part], "reduce-scatter")
	r.run(t, collective.AllGather(dst, src.Slice(0, part)))
	for rank := range r.Size() {
		holds(t, r, dst.Slice(part*rank, part*(rank+1)), ramp(rank, part), "all-gather")
	}
	r.run(t, collective.Send(src, r.next()), collective.Receive(dst, r.previous()))
	holds(t, r, dst, ramp(r.previous(), n), "receive")
	r.run(t, collective.Broadcast(src, 0))
	holds(t, r, src, ramp(0, n), "broadcast")
}

// timeCalls returns the time of one call, until it has finished and until it has been queued.
func timeCalls(t *testing.T, r *rank, op collective.Op, calls int) (total, host time.Duration) {
	ctx := limited(t)
	r.run(t, op) // brings the ranks into step
	require.NoError(t, r.s.Wait(ctx))
	start := time.Now()
	for range calls {
		if err := r.Run(ctx, r.s, op); err != nil {
			t.Fatal(err)
		}
	}
	host = time.Since(start)
	require.NoError(t, r.s.Wait(ctx))
	return time.Since(start) / time.Duration(calls), host / time.Duration(calls)
}

const peerVariable = "PURECUDA_TEST_PEER"

// TestPeerInGo is the program of a rank in Go. Run as a test, it tries that on simulated ranks.
func TestPeerInGo(t *testing.T) {
	if !testutil.IsChild(t) {
		devs, _ := simulatedGPUs(t, 2)
		inGoroutines(t, devs, func(t *testing.T, r *rank) {
			var answers strings.Builder
			serve(t, r, strings.NewReader("check\ntime 300 2\n"), &answers)
			assert.Regexp(t, `^answer\nanswer \d+ \d+\n$`, answers.String())
		})
		return
	}
	var number, size int
	var text []byte
	var id collective.ID
	testutil.Must(fmt.Sscan(os.Getenv(peerVariable), &number, &size, &text))(t)
	require.NoError(t, id.UnmarshalText(text))
	dev := cudatest.GPU(t)
	comm := testutil.Must(collective.Join(limited(t), dev, id, number, size))(t)
	runRank(t, &rank{Comm: comm, dev: dev}, func(t *testing.T, r *rank) { serve(t, r, os.Stdin, os.Stdout) })
}

// A peer is a process that obeys commands.
type peer struct {
	cmd      *exec.Cmd
	commands io.WriteCloser
	output   *bufio.Scanner
}

type peers []peer

// startPeers starts a communicator with a rank in each language: "Go", "Python", or "blocking Go",
// in which NCCL works as it does for Python.
func startPeers(t testing.TB, dev *driver.Device, languages ...string) (all peers) {
	id := testutil.Must(testutil.Must(collective.NewID(dev))(t).MarshalText())(t)
	for rank, language := range languages {
		args := []string{strconv.Itoa(rank), strconv.Itoa(len(languages)), string(id)}
		cmd := testutil.Command(t, "TestPeerInGo", peerVariable+"="+strings.Join(args, " "))
		switch language {
		case "Python":
			cmd = gputest.Python(t, "cupy", "../scripts/peers/collective.py", append(args, testutil.Must(loader.NCCL.Load())(t).Path)...)
		case "blocking Go":
			cmd.Env = append(cmd.Env, "NCCL_COMM_BLOCKING=1")
		}
		cmd.Env, cmd.Stderr = append(cmd.Environ(), ownHost(rank)), t.Output()
		all = append(all, peer{cmd, testutil.Must(cmd.StdinPipe())(t), bufio.NewScanner(testutil.Must(cmd.StdoutPipe())(t))})
		require.NoError(t, cmd.Start())
	}
	return all
}

// read returns the process's next answer, or else all that it says until it ends.
func (p peer) read() (text string, answered bool) {
	for p.output.Scan() {
		if answer, ok := strings.CutPrefix(p.output.Text(), "answer"); ok {
			return answer, true
		}
		text += p.output.Text() + "\n"
	}
	return text, false
}

func (all peers) tell(command string) {
	for _, p := range all {
		fmt.Fprintln(p.commands, command)
	}
}

// answer waits for every rank's answer, and returns the first rank's.
func (all peers) answer(t testing.TB) (first string) {
	for _, p := range slices.Backward(all) {
		text, answered := p.read()
		require.True(t, answered, "a rank has ended:\n%s", text)
		first = text
	}
	return first
}

func (all peers) stop(t testing.TB) {
	for _, p := range all {
		require.NoError(t, p.commands.Close())
	}
	for _, p := range all {
		text, _ := p.read()
		assert.NoError(t, p.cmd.Wait(), text)
	}
}

func realGPU(t testing.TB) *driver.Device {
	if !onGPU() {
		t.Skip("there is no GPU with NCCL")
	}
	return cudatest.GPU(t)
}

func TestPythonIsTheOtherRank(t *testing.T) {
	all := startPeers(t, realGPU(t), "Go", "Python")
	all.tell("check")
	all.answer(t)
	all.tell("time 1000 2")
	all.answer(t)
	all.stop(t)
}

// BenchmarkAllReduce compares two ranks in Go with two in Python, in alternating rounds. All share
// one GPU, and talk over loopback.
func BenchmarkAllReduce(b *testing.B) {
	const rounds = 7
	dev := realGPU(b)
	pairs := [3]peers{startPeers(b, dev, "Go", "Go"), startPeers(b, dev, "Python", "Python"), startPeers(b, dev, "blocking Go", "blocking Go")}
	for _, tc := range []struct {
		name     string
		n, calls int
	}{{"4B", 1, 10}, {"1MiB", 1 << 18, 10}, {"64MiB", 1 << 24, 2}} {
		b.Run(tc.name, func(b *testing.B) {
			var totals, hosts [len(pairs)][]time.Duration
			for range rounds {
				for i, pair := range pairs {
					var total, host time.Duration
					pair.tell(fmt.Sprint("time ", tc.n, tc.calls))
					testutil.Must(fmt.Sscan(pair.answer(b), &total, &host))(b)
					totals[i], hosts[i] = append(totals[i], total), append(hosts[i], host)
				}
			}
			median := func(times []time.Duration) float64 { return float64(measure.Quantile(times, 0.5)) }
			b.ReportMetric(median(totals[0]), "ns/op")
			b.ReportMetric(median(totals[0])/median(totals[1]), "x-python")
			b.ReportMetric(median(hosts[0]), "host-ns")
			b.ReportMetric(median(hosts[1]), "python-host-ns")
			b.ReportMetric(median(hosts[2]), "blocking-host-ns")
		})
	}
	for _, pair := range pairs {
		pair.stop(b)
	}
}
