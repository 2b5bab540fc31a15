// Graph sums numbers with one replay of a graph: a copy to the GPU beside two fills, a
// reduction in two kernels, a copy back and a host function. Between replays it changes how
// many of the numbers are summed. With -dot it prints the graph for Graphviz instead.
//
// Without a GPU it runs on the simulated device.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/kernel"
)

//go:generate go tool cudagen

const blocks, threads = 32, 256

// sumParts adds to each block's element of partial the sum of that block's share of x.
//
//cuda:kernel block=256
func sumParts(t kernel.Thread, partial []float64, x []float32) {
	var sum float64
	for i := range t.Range(len(x)) {
		sum += float64(x[i])
	}
	if sum = kernel.BlockSum(t, sum); t.ThreadIdx().X == 0 {
		partial[t.BlockIdx().X] += sum
	}
}

// sumAll adds the partial sums to total.
//
//cuda:kernel
func sumAll(t kernel.Thread, total *float64, partial []float64) {
	kernel.AtomicAdd(total, partial[t.Index()])
}

// summer sums the first numbers of its input.
type summer struct {
	input   []float32 // pinned, so that a graph can copy it
	count   int       // how many of them
	results []float64 // of each replay

	pinnedInput  alloc.Buffer[float32]
	pinnedResult alloc.Buffer[float64]
}

// newSummer returns a summer for n numbers. The device closes its buffers.
func newSummer(dev *driver.Device, n int) (m *summer, err error) {
	m = &summer{count: n}
	if m.pinnedInput, err = alloc.New[float32](dev, alloc.PinnedMemory, n); err != nil {
		return nil, err
	}
	if m.pinnedResult, err = alloc.New[float64](dev, alloc.PinnedMemory, 1); err != nil {
		return nil, err
	}
	m.input, err = m.pinnedInput.Host()
	return m, err
}

// queue queues one sum, on an ordinary stream or on one that is being captured.
func (m *summer) queue(ctx context.Context, s *driver.Stream) error {
	result, err := m.pinnedResult.Host()
	if err != nil {
		return err
	}
	left, partial, err := zeroOnBranch(s, blocks)
	if err != nil {
		return err
	}
	defer partial.Close()
	right, total, err := zeroOnBranch(s, 1)
	if err != nil {
		return err
	}
	defer total.Close()
	x, err := alloc.Make[float32](s, len(m.input), alloc.Temporary())
	if err != nil {
		return err
	}
	defer x.Close()

	return errors.Join(
		async.Copy(ctx, s, x, m.pinnedInput),
		s.Join(left),
		s.Updatable(func(s *driver.Stream) error {
			return launchSumParts(s, driver.Cover(blocks*threads, threads), partial, x.Slice(0, m.count))
		}),
		s.Join(right),
		launchSumAll(s, driver.Cover(blocks, blocks), total, partial),
		async.Copy(ctx, s, m.pinnedResult, total),
		s.LaunchFunc(func() { m.results = append(m.results, result[0]) }))
}

// zeroOnBranch forks s, and makes a buffer of n zeros on the new branch.
func zeroOnBranch(s *driver.Stream, n int) (branch *driver.Stream, zeros alloc.Buffer[float64], err error) {
	if branch, err = s.Fork(); err == nil {
		zeros, err = alloc.Make[float64](branch, n)
	}
	return branch, zeros, err
}

func main() {
	log.SetFlags(0)
	dot := flag.Bool("dot", false, "print the graph in the DOT language")
	flag.Parse()
	if err := run(context.Background(), *dot); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dot bool) error {
	dev, err := driver.Open(0)
	if errors.Is(err, driver.ErrUnavailable) && os.Getenv("PURECUDA_REQUIRE_GPU") != "1" {
		log.Print("There is no GPU, so this run is simulated.")
		var sim *cudatest.Simulator
		if sim, err = cudatest.New(); err == nil {
			dev, err = sim.Open(0)
		}
	}
	if err != nil {
		return err
	}
	defer dev.Close()
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	m, err := newSummer(dev, 100_000)
	if err != nil {
		return err
	}
	for i := range m.input {
		m.input[i] = float32(i + 1)
	}

	graph, err := dev.Capture(func(s *driver.Stream) error { return m.queue(ctx, s) })
	if err != nil {
		return err
	}
	if dot {
		picture, err := graph.DOT()
		fmt.Print(picture)
		return err
	}
	counts := []int{10, 1000, len(m.input)}
	for _, m.count = range counts {
		if err := errors.Join(graph.Update(), s.LaunchGraph(graph)); err != nil {
			return err
		}
	}
	if err := s.Wait(ctx); err != nil {
		return err
	}
	for i, n := range counts {
		if want := float64(n) * float64(n+1) / 2; m.results[i] != want {
			return fmt.Errorf("the numbers up to %d sum to %.0f, not %.0f", n, want, m.results[i])
		}
		fmt.Printf("The numbers up to %d sum to %.0f.\n", n, m.results[i])
	}
	return nil
}
