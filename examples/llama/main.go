// Llama generates tokens from a Llama model in bf16, with kernels written in Go, products from
// package blas and one graph for every step. It takes and prints token numbers:
//
//	llama -model Llama-3.2-1B -n 100 128000 791 6864 315 9822 374
//
// Without -model it makes a tiny random one, and without a GPU it runs on the simulated device.
// Processes that torchrun or Slurm starts split the model between their GPUs.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/profile"
)

type options struct {
	folder, logits, profile string
	count                   int
	prompt                  []string
}

func main() {
	log.SetFlags(0)
	var o options
	flag.StringVar(&o.folder, "model", "", "the `folder` with config.json and the safetensors files (default a tiny random model)")
	flag.IntVar(&o.count, "n", 32, "the most tokens to generate")
	flag.StringVar(&o.logits, "logits", "", "write each step's logits to this `file`, as little-endian float32s")
	flag.StringVar(&o.profile, "profile", "", "write the GPU's time to this `file`, for go tool pprof")
	flag.Usage = func() {
		log.Print("Usage: llama [flags] [token number ...]")
		flag.PrintDefaults()
	}
	flag.Parse()
	o.prompt = flag.Args()
	if err := run(context.Background(), o, os.Stdout, os.Stderr); err != nil {
		log.Fatal("llama: ", err)
	}
}

// run prints the new tokens to out, and all else to status.
func run(ctx context.Context, o options, out, status io.Writer) (err error) {
	job, err := collective.JobFromEnv()
	if err != nil {
		return err
	}
	if job.Rank > 0 { // all compute the same tokens, and the first reports
		out, status, o.logits, o.profile = io.Discard, io.Discard, "", ""
	}
	c, err := openModel(o.folder)
	if err != nil {
		return err
	}
	defer c.close()
	r := request{prompt: c.Begin, count: o.count, end: c.End, noGraph: o.profile != ""}
	if len(o.prompt) > 0 {
		r.prompt, err = parseTokens(o.prompt)
	}
	if err := cmp.Or(err, r.check(c.config)); err != nil {
		return err
	}
	if o.logits != "" {
		file, createErr := os.Create(o.logits)
		if createErr != nil {
			return createErr
		}
		defer func() { err = cmp.Or(err, file.Close()) }()
		r.logits = file
	}

	dev, err := openDevice(job.LocalRank, status)
	if err != nil {
		return err
	}
	defer dev.Close() // and all that is made on it
	s, err := dev.NewStream()
	if err != nil {
		return err
	}
	comm, err := join(ctx, job, dev)
	if err != nil {
		return err
	}
	start, shown := time.Now(), int64(0)
	fmt.Fprint(status, "Loading")
	m, err := newModel(ctx, s, comm, c, len(r.prompt)+r.count, func(done, total int64) {
		for ; shown < 10*done/total; shown++ {
			fmt.Fprintf(status, " %d0%%", shown+1)
		}
	})
	if err != nil {
		fmt.Fprintln(status)
		return err
	}
	fmt.Fprintf(status, " in %v.\n", time.Since(start).Round(time.Millisecond))

	if o.profile != "" {
		return record(ctx, dev, o.profile, func() error { return printTokens(ctx, m, r, out, status) })
	}
	return printTokens(ctx, m, r, out, status)
}

func openModel(folder string) (*checkpoint, error) {
	if folder == "" {
		tiny, err := randomModel(tinyConfig)
		if err != nil {
			return nil, err
		}
		return openCheckpoint(tiny)
	}
	c, err := openCheckpoint(os.DirFS(folder))
	if err != nil {
		return nil, fmt.Errorf("model in %s: %w", folder, err)
	}
	return c, nil
}

// parseTokens reads token numbers, which may be written as Python prints a list.
func parseTokens(args []string) (tokens []int32, err error) {
	for _, word := range strings.Fields(strings.NewReplacer(",", " ", "[", " ", "]", " ").Replace(strings.Join(args, " "))) {
		token, err := strconv.ParseInt(word, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a token number; flags come first, and text needs a tokenizer", word)
		}
		tokens = append(tokens, int32(token))
	}
	return tokens, nil
}

func openDevice(ordinal int, status io.Writer) (*driver.Device, error) {
	dev, err := driver.Open(ordinal)
	if !errors.Is(err, driver.ErrUnavailable) || os.Getenv("PURECUDA_REQUIRE_GPU") == "1" {
		return dev, err
	}
	fmt.Fprintf(status, "There is no GPU, so this run is simulated.\n%v\n\n", err)
	sim, err := cudatest.New()
	if err != nil {
		return nil, err
	}
	return sim.Open(ordinal)
}

// join meets the job's other processes, if there are any.
func join(ctx context.Context, job collective.Job, dev *driver.Device) (*collective.Comm, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return job.Join(ctx, dev)
}

// printTokens prints each token as it comes, and then the rate from the first to the last.
func printTokens(ctx context.Context, m *model, r request, out, status io.Writer) error {
	var (
		n           int
		first, last time.Time
	)
	err := m.generate(ctx, r, func(token int32) {
		if last = time.Now(); n == 0 {
			first = last
		} else {
			fmt.Fprint(out, " ")
		}
		n++
		fmt.Fprint(out, token)
	})
	_, errPrint := fmt.Fprintln(out)
	info, errInfo := m.stream.Device().Info()
	if err := cmp.Or(err, errPrint, errInfo); err != nil || n < 2 {
		return err
	}
	fmt.Fprintf(status, "%d tokens at %.1f tokens a second on %s.\n", n, float64(n-1)/last.Sub(first).Seconds(), info.Name)
	return nil
}

// record writes a profile of the GPU's time during work.
func record(ctx context.Context, dev *driver.Device, name string, work func() error) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	defer file.Close()
	profiler, err := profile.New(dev)
	if err != nil {
		return err
	}
	recording, err := profiler.Record()
	if err != nil {
		return err
	}
	return cmp.Or(work(), recording.Stop(ctx), recording.WriteTime(file), file.Close())
}
