package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"time"
)

const usage = `cudainfo reports what CUDA can do on this machine, and if it cannot, why.

Usage:
  cudainfo [flags]           libraries, GPUs and problems
  cudainfo check [flags]     run each feature on a GPU
  cudainfo bench [flags]     measure copies, launches and allocation
  cudainfo explain ERROR     say what an error means: 803, cudaErrorNoDevice

Flags, before or after the command:
  -json              print JSON
  -device ID         one GPU, by ordinal, UUID or PCI address; by default the
                     report has them all, and check and bench use GPU 0
  -memory            report free memory too, which creates a context on each GPU
  -simulate          use a simulated machine instead of this one
  -timeout DURATION  how long one step may take before it counts as hung (30s)
  -version           print the version
  -h                 print this

Exit status: 0 if CUDA is usable, 1 if not or a check failed, 2 for wrong usage.
`

type options struct {
	name     string // of the command
	argument string

	json, memory, simulate, version bool
	device                          string
	timeout                         time.Duration
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("cudainfo", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&o.json, "json", false, "")
	flags.BoolVar(&o.memory, "memory", false, "")
	flags.BoolVar(&o.simulate, "simulate", false, "")
	flags.BoolVar(&o.version, "version", false, "")
	flags.DurationVar(&o.timeout, "timeout", 30*time.Second, "")
	flags.Func("device", "", func(id string) error {
		if o.device = id; id == "" {
			return errors.New("give an ordinal, a UUID or a PCI address")
		}
		return nil
	})

	var words []string
	for {
		if err := flags.Parse(args); err != nil {
			return o, err
		}
		if flags.NArg() == 0 {
			break
		}
		words, args = append(words, flags.Arg(0)), flags.Args()[1:]
	}
	if o.timeout <= 0 {
		return o, errors.New("-timeout must be more than zero")
	}
	if len(words) == 0 {
		return o, nil
	}
	switch o.name, words = words[0], words[1:]; o.name {
	case "help":
		return o, flag.ErrHelp
	case "explain":
		if len(words) != 1 {
			return o, errors.New("explain takes one error, by number or name")
		}
		o.argument = words[0]
	case "check", "bench":
		if len(words) > 0 {
			return o, fmt.Errorf("%s takes no argument, but got %q", o.name, words[0])
		}
	default:
		return o, fmt.Errorf("unknown command %q: the commands are check, bench and explain", o.name)
	}
	return o, nil
}
