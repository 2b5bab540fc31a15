package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/purecuda/purecuda/alloc"
)

// Whatever touches the driver runs in a child process, so that a hang or a crash is
// something to report. The child finds its job in a variable, and answers with
// marked lines among whatever else the driver prints.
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

type job struct {
	Kind     jobKind
	Simulate bool
	Timeout  time.Duration // for each step

	Device   string // what -device gave, for a probe
	Memory   bool
	Root     string
	Confined bool // keep the driver from changing the machine

	Ordinal int           // the GPU, for the others
	Handle  *alloc.Handle // of the memory to share
	ByFile  bool
}

// A message says that a step begins or the job has ended, and all that is known so far.
type message struct {
	Step  string
	Done  bool
	Error string
	State json.RawMessage
}

// A voice tells the parent that a step begins, and the state so far.
type voice func(step string)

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
	go func() { // never outlive the parent, which holds the other end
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

func serve[S any](w io.Writer, work func(state *S, begin voice) error) {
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
