// Cudainfo reports what CUDA can do on this machine, and if it cannot, why.
//
//	cudainfo               libraries, GPUs and problems
//	cudainfo check         run each feature on a GPU
//	cudainfo bench         measure copies, launches and allocation
//	cudainfo explain 803   say what an error means
//
// The exit status is 0 if CUDA is usable, 1 if it is not or a check failed, and 2
// for wrong usage. Run cudainfo -h for the flags; docs/troubleshooting.md is the
// manual.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
)

const (
	exitOK = iota
	exitFailed
	exitUsage
)

func main() {
	serveIfChild()
	os.Exit(tool{out: consoleFor(os.Stdout), err: consoleFor(os.Stderr), root: "/"}.run(os.Args[1:]))
}

// tool holds the options and outputs of one run of the program.
type tool struct {
	options
	out, err console
	root     string // where /proc, /sys and /dev are
}

// A document is the result of a command. It is printed as JSON or as text.
type document interface {
	ok() bool
	write(*page)
}

// header starts every document.
type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"` // changes only if a field is removed or changes its meaning
	Tool    string `json:"tool"`
}

func newHeader(kind string) header {
	return header{Format: "cudainfo." + kind, Version: 1, Tool: toolVersion()}
}

func toolVersion() string {
	version := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	return version + " " + runtime.Version()
}

func (t tool) run(args []string) int {
	var err error
	t.options, err = parse(args)
	if errors.Is(err, flag.ErrHelp) {
		return t.print(usage, exitOK)
	}
	var doc document
	if err == nil {
		doc, err = t.command()
	}
	if err != nil {
		fmt.Fprintf(t.err, "cudainfo: %v\nRun cudainfo -h for usage.\n", err)
		return exitUsage
	}
	status := exitOK
	if !doc.ok() {
		status = exitFailed
	}
	if !t.json {
		return t.print(render(doc, t.out.terminal && os.Getenv("NO_COLOR") == ""), status)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(doc); err != nil {
		fmt.Fprintln(t.err, "cudainfo:", err)
		return exitFailed
	}
	return t.print(text.String(), status)
}

// command runs the chosen command. An error means wrong usage.
func (t tool) command() (document, error) {
	defer t.err.progress("")
	switch {
	case t.version:
		return versionInfo{newHeader("version")}, nil
	case t.name == "check":
		return t.check(), nil
	case t.name == "bench":
		return t.bench(), nil
	case t.name == "explain":
		return explain(t.argument)
	}
	return t.report(), nil
}

func (t tool) print(text string, status int) int {
	if _, err := io.WriteString(t.out, text); err != nil {
		fmt.Fprintln(t.err, "cudainfo:", err)
		return exitFailed
	}
	return status
}

// versionInfo is the document that -version prints.
type versionInfo struct{ header }

func (versionInfo) ok() bool { return true }

func (a versionInfo) write(p *page) {
	p.line("cudainfo %s %s/%s", a.Tool, runtime.GOOS, runtime.GOARCH)
}
