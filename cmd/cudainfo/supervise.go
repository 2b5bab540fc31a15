package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A breakdown is a job that hung or crashed.
type breakdown struct {
	step   string
	hung   bool
	how    string
	output []string // the first lines printed during the step
}

func (b *breakdown) Error() string {
	return strings.Join(append([]string{b.how}, b.output[:min(1, len(b.output))]...), ": ")
}

// supervise runs a job and returns the last state that it sent. The error is the
// job's own or a [*breakdown]. The files become the child's descriptors from 3 on.
func supervise[S any](j job, begun voice, files ...*os.File) (state S, err error) {
	c, err := start(j, files)
	if err != nil {
		if j.Kind == shareJob {
			return state, err
		}
		c = startHere(j)
	}
	defer c.close()

	broken := &breakdown{step: "starting"}
	for {
		select {
		case <-time.After(j.Timeout - time.Since(c.since)):
			broken.hung, broken.how = true, fmt.Sprintf("no answer in %v", j.Timeout)
			return state, broken
		case line, open := <-c.lines:
			if !open {
				broken.how = fmt.Sprintf("the process ended early (%s)", c.ending())
				return state, broken
			}
			var m message
			var next S
			text, marked := strings.CutPrefix(line, marker)
			if !marked || json.Unmarshal([]byte(text), &m) != nil || json.Unmarshal(m.State, &next) != nil {
				if line != "" && len(broken.output) < 3 {
					broken.output = append(broken.output, line[:min(len(line), 200)])
				}
				continue
			}
			state = next
			if m.Done {
				c.ending() // so that the GPU is free again
				if m.Error != "" {
					return state, errors.New(m.Error)
				}
				return state, nil
			}
			broken, c.since = &breakdown{step: m.Step}, time.Now()
			begun(m.Step)
		}
	}
}

// child is a running job.
type child struct {
	lines <-chan string
	ended <-chan string // how
	since time.Time     // the start of its step
	close func()        // does not wait: a process that is stuck in the kernel cannot be ended
}

func (c *child) ending() string {
	select {
	case how := <-c.ended:
		return how
	case <-time.After(5 * time.Second):
		return "it is still closing"
	}
}

func start(j job, files []*os.File) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	// Without the first, the driver would write under the home directory.
	cmd.Env = append(os.Environ(), "CUDA_CACHE_DISABLE=1", jobEnv+"="+string(text))
	cmd.ExtraFiles = files
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	cmd.Stdout, cmd.Stderr = w, w
	if _, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	ended := make(chan string, 1)
	go func() {
		_ = cmd.Wait() // the state says as much
		ended <- cmd.ProcessState.String()
	}()
	return follow(r, ended, func() { _ = cmd.Process.Kill() }), nil
}

// startHere is for a system that cannot start a process. It survives only a hang.
func startHere(j job) *child {
	j.Confined = false
	r, w := io.Pipe()
	ended := make(chan string, 1)
	go func() {
		j.serve(w)
		ended <- fmt.Sprint(w.Close())
	}()
	return follow(r, ended, func() {})
}

func follow(r io.ReadCloser, ended <-chan string, kill func()) *child {
	lines, closed := make(chan string), make(chan struct{})
	go func() {
		defer close(lines)
		defer r.Close()
		scanner := bufio.NewScanner(r)
		scanner.Buffer(nil, 16<<20)
		for scanner.Scan() {
			select {
			case lines <- scanner.Text():
			case <-closed:
				return
			}
		}
	}()
	return &child{lines: lines, ended: ended, since: time.Now(), close: func() { kill(); close(closed) }}
}
