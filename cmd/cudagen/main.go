// Cudagen compiles a package's GPU kernels to PTX, and writes typed Go functions
// that launch them. It needs only Go.
//
// Add it to a module with
//
//	go mod edit -tool github.com/purecuda/purecuda/cmd/cudagen
//	go mod tidy
//
// and mark each kernel in the package:
//
//	//go:generate go tool cudagen
//
//	//cuda:kernel
//	func scale(t kernel.Thread, x []float32, a float32) { ... }
//
// "go generate" then writes zkernels.go and the PTX that it embeds. Commit both.
//
// Usage:
//
//	cudagen [flags] [folder] [file.cu[:capability] ...]
//
// The folder is the package's, and is the current one by default. Files of CUDA C
// are compiled with NVRTC, for compute capability 7.5 unless another follows the
// name, as in blur.cu:90. The flags are:
//
//	-check
//		Write nothing, and fail if the output is out of date.
//	-tags list
//		Build tags, separated by commas.
//	-nvrtc flag
//		One flag for NVRTC, passed as it is. Repeat it for more.
//
// The manual is docs/kernels.md in this module.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/debug"
	"strings"
)

func main() {
	debug.SetGCPercent(400) // nearly all that type checking allocates stays in use
	os.Exit(run(os.Args[1:], os.Stderr))
}

// options is the command line.
type options struct {
	dir        string
	check      bool
	tags       string
	cudaFiles  []cudaFile
	nvrtcFlags []string
}

// run returns the exit status: 1 for a failure, and 2 for a wrong command line.
func run(args []string, stderr io.Writer) int {
	o, err := parseArgs(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return 2
	}
	files, err := generate(o)
	switch {
	case err != nil:
	case o.check:
		err = files.check(o.dir)
	default:
		err = files.write(o.dir)
	}
	if err != nil {
		fmt.Fprintln(stderr, err)
		return 1
	}
	return 0
}

// severalFlags matches what NVRTC would take for one flag with a long value, such as "-DM=1 -DN=2".
var severalFlags = regexp.MustCompile(`\s--?[A-Za-z]`)

// parseArgs prints its own errors.
func parseArgs(args []string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("cudagen", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprint(stderr, "Cudagen compiles the functions marked //cuda:kernel, and writes their launchers.\n\n"+
			"usage: cudagen [flags] [folder] [file.cu[:capability] ...]\n\n")
		flags.PrintDefaults()
	}
	flags.BoolVar(&o.check, "check", false, "write nothing, and fail if the output is out of date")
	flags.StringVar(&o.tags, "tags", "", "build tags, as a `list` separated by commas")
	flags.Func("nvrtc", "one `flag` for NVRTC, passed as it is; repeat it for more", func(value string) error {
		o.nvrtcFlags = append(o.nvrtcFlags, value)
		if severalFlags.MatchString(value) {
			return errors.New("give each flag a -nvrtc of its own")
		}
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	for _, arg := range flags.Args() {
		file, isCUDA := parseCUDAFile(arg)
		info, statErr := os.Stat(arg)
		switch {
		case strings.HasPrefix(arg, "-"):
			err = fmt.Errorf("the flag %s must come before the other arguments", arg)
		case isCUDA:
			o.cudaFiles = append(o.cudaFiles, file)
		case statErr != nil || !info.IsDir():
			err = fmt.Errorf("%s is neither a folder nor a .cu file", arg)
		case o.dir != "":
			err = fmt.Errorf("%s is a second folder; run cudagen once for each package", arg)
		default:
			o.dir = arg
		}
		if err != nil {
			fmt.Fprintln(stderr, "cudagen:", err)
			return o, err
		}
	}
	if o.dir == "" {
		o.dir = "."
	}
	return o, nil
}
