// Cudastatic makes a Linux program that uses purecuda fully static. The result starts on every Linux,
// even in an empty container image, and still uses the GPU wherever there is glibc and NVIDIA's driver.
//
// Usage:
//
//	CGO_ENABLED=0 go build -o app .
//	go tool cudastatic [-o output] app
//
// The program is replaced atomically, unless -o names another file. One that is already static is left
// as it is. One that cannot be converted is left too, and the exit status is 1.
//
// It converts linux/amd64 and linux/arm64 programs, and runs on any system. See docs/deployment.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
)

const usage = `Usage: cudastatic [-o output] program

Makes a Linux program that uses purecuda fully static. It still uses the GPU
wherever there is glibc. Build the program with CGO_ENABLED=0.

`

func main() { os.Exit(run(os.Args[1:], os.Stderr)) }

// run returns the exit status.
func run(args []string, stderr io.Writer) int {
	flags := flag.NewFlagSet("cudastatic", flag.ContinueOnError)
	flags.SetOutput(stderr)
	output := flags.String("o", "", "write the result to this `file`, and leave the program as it is")
	flags.Usage = func() {
		fmt.Fprint(stderr, usage)
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	if flags.NArg() != 1 {
		fmt.Fprintln(stderr, "cudastatic: name one program, after any flags")
		flags.Usage()
		return 2
	}
	if err := convertFile(flags.Arg(0), *output); err != nil {
		fmt.Fprintln(stderr, "cudastatic:", err)
		return 1
	}
	return 0
}
