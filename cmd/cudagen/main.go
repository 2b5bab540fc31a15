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
//	cudagen -check folder/...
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
// A package has one //go:generate line for cudagen. Without .cu files, -tags or
// -nvrtc, cudagen takes those of that line, so "cudagen -check ./..." checks a
// whole module.
//
// The manual is docs/kernels.md in this module.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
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
	recursive  bool // dir was followed by /...
	check      bool
	tags       string
	cudaFiles  []cudaFile
	nvrtcFlags []string
}

// hasInputs reports whether the options say anything that the output depends on.
func (o options) hasInputs() bool { return o.tags != "" || o.cudaFiles != nil || o.nvrtcFlags != nil }

// run returns the exit status: 1 for a failure, and 2 for a wrong command line.
func run(args []string, stderr io.Writer) (status int) {
	o, err := parseArgs(args, ".", stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return 2
	}
	dirs := []string{o.dir}
	if o.recursive {
		if dirs, err = packagesUnder(o.dir); err == nil && len(dirs) == 0 {
			err = fmt.Errorf("cudagen: no package in or under %s uses cudagen", o.dir)
		}
		if err != nil {
			fmt.Fprintln(stderr, err)
			return 1
		}
	}
	for _, o.dir = range dirs {
		if err := runPackage(o, stderr); err != nil {
			if o.recursive {
				fmt.Fprintln(stderr, "#", o.dir)
			}
			fmt.Fprintln(stderr, err)
			status = 1
		}
	}
	return status
}

// runPackage writes or checks the output of one package.
func runPackage(o options, stderr io.Writer) error {
	line, err := findGenerateLine(o.dir)
	if err != nil {
		return err
	}
	var files output
	remedy := "cudagen without -check"
	if line != nil && !o.hasInputs() {
		files, err = line.generate(o.dir)
		remedy = line.command()
	} else {
		files, err = generate(o)
	}
	switch {
	case err != nil:
		return err
	case o.check:
		return files.check(o.dir, remedy)
	}
	return files.write(o.dir, stderr)
}

// severalFlags matches what NVRTC would take for one flag with a long value, such as "-DM=1 -DN=2".
var severalFlags = regexp.MustCompile(`\s--?[A-Za-z]`)

func (o *options) addNVRTCFlag(value string) error {
	switch {
	case severalFlags.MatchString(value):
		return errors.New("give each flag a -nvrtc of its own")
	case strings.HasPrefix(value, `-I"`) || strings.HasPrefix(value, "'"):
		return errors.New(`put double quotes around the whole flag, as in -nvrtc "-Imy headers"`)
	case value != "": // an unset variable gives an empty one
		o.nvrtcFlags = append(o.nvrtcFlags, value)
	}
	return nil
}

// parseArgs reads a command that runs in workDir. It prints its own errors.
func parseArgs(args []string, workDir string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("cudagen", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprint(stderr, "Cudagen compiles the functions marked //cuda:kernel, and writes their launchers.\n\n"+
			"usage: cudagen [flags] [folder] [file.cu[:capability] ...]\n"+
			"       cudagen -check folder/...\n\n"+
			"Without .cu files, -tags or -nvrtc, it takes those of the package's //go:generate line.\n\n")
		flags.PrintDefaults()
	}
	flags.BoolVar(&o.check, "check", false, "write nothing, and fail if the output is out of date")
	flags.StringVar(&o.tags, "tags", "", "build tags, as a `list` separated by commas")
	flags.Func("nvrtc", "one `flag` for NVRTC, passed as it is; repeat it for more", o.addNVRTCFlag)
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	for _, arg := range flags.Args() {
		file, isCUDA := parseCUDAFile(arg)
		dir, recursive := strings.CutSuffix(filepath.ToSlash(arg), "/...")
		info, statErr := os.Stat(resolve(workDir, dir))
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
			o.dir, o.recursive = filepath.FromSlash(dir), recursive
		}
		if err != nil {
			break
		}
	}
	if err == nil && o.recursive && (!o.check || o.hasInputs()) {
		err = errors.New("a folder with /... takes -check and nothing else; go generate ./... writes the output")
	}
	if err != nil {
		fmt.Fprintln(stderr, "cudagen:", err)
		return o, err
	}
	if o.dir == "" {
		o.dir = "."
	}
	return o, nil
}
