package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/purecuda/purecuda/alloc"
)

// All driver calls run in a child process, so that the parent can report a hang or a
// crash. The child reads its job from the environment variable jobEnv. It answers on
// standard output, in lines that start with marker, since the driver may print there too.
const (
	jobEnv = "PURECUDA_CUDAINFO_JOB"
	marker = "cudainfo> "
)

type jobKind string

const (
	probeJob jobKind = "probe"
	checkJob jobKind = "check"
	benchJob jobKind = "bench"
	shareJob jobKind = "share"
)

// A job is the work of one child process.
type job struct {
	Kind     jobKind
	Simulate bool
	Timeout  time.Duration // for each step

	Device   string // for a probe: the value of -device
	Memory   bool
	Root     string
	Confined bool // keep the driver from changing the machine

	Ordinal int           // for the other kinds of job: the GPU to use
	Handle  *alloc.Handle // of the memory to share
	ByFile  bool
}

// A message tells the parent that a step begins or that the job has ended. It carries all
// the results so far.
type message struct {
	Step  string
	Done  bool
	Error string
	State json.RawMessage
}

// A progressFunc is called at the start of each step of a job.
type progressFunc func(step string)

// serveIfChild runs this process's job and exits, if it has one.
func serveIfChild() {
	text, ok := os.LookupEnv(jobEnv)
	if !ok {
		return
	}
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		fmt.Fprintf(os.Stderr, "cudainfo: %s is for the program's own use: %v\n", jobEnv, err)
		os.Exit(exitUsage)
	}
	go func() { // standard input ends when the parent does, and the child must not outlive it
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(exitFailed)
	}()
	j.Confined = j.Confined && confine()
	j.serve(os.Stdout)
	os.Exit(exitOK)
}

func (j job) serve(w io.Writer) {
	switch j.Kind {
	case probeJob:
		serve(w, j.probe)
	case checkJob:
		serve(w, j.check)
	case benchJob:
		serve(w, j.bench)
	case shareJob:
		serve(w, j.share)
	}
}

// serve runs work, and sends its state to w at the start of each step and at the end.
func serve[S any](w io.Writer, work func(state *S, begin progressFunc) error) {
	var state S
	send := func(m message) {
		var err error
		if m.State, err = json.Marshal(state); err != nil {
			m.Done, m.Error = true, err.Error()
		}
		line, _ := json.Marshal(m) // strings and valid JSON cannot fail
		fmt.Fprintf(w, "\n%s%s\n", marker, line)
	}
	last := message{Done: true}
	if err := work(&state, func(step string) { send(message{Step: step}) }); err != nil {
		last.Error = err.Error()
	}
	send(last)
}
