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

// A crashError reports that a job hung or crashed.
type crashError struct {
	step   string
	hung   bool
	how    string
	output []string // the first lines printed during the step
}

func (b *crashError) Error() string {
	return strings.Join(append([]string{b.how}, b.output[:min(1, len(b.output))]...), ": ")
}

// supervise runs a job and returns the last state that it sent. The error is the
// job's own or a [*crashError]. The files become the child's descriptors from 3 on.
func supervise[S any](j job, onStep progressFunc, files ...*os.File) (state S, err error) {
	c, err := start(j, files)
	if err != nil {
		if j.Kind == shareJob {
			return state, err
		}
		c = startInProcess(j)
	}
	defer c.close()

	crash := &crashError{step: "starting"}
	for {
		select {
		case <-time.After(j.Timeout - time.Since(c.since)):
			crash.hung, crash.how = true, fmt.Sprintf("no answer in %v", j.Timeout)
			return state, crash
		case line, open := <-c.lines:
			if !open {
				crash.how = fmt.Sprintf("the process ended early (%s)", c.waitForExit())
				return state, crash
			}
			var m message
			var next S
			text, marked := strings.CutPrefix(line, marker)
			if !marked || json.Unmarshal([]byte(text), &m) != nil || json.Unmarshal(m.State, &next) != nil {
				if line != "" && len(crash.output) < 3 {
					crash.output = append(crash.output, line[:min(len(line), 200)])
				}
				continue
			}
			state = next
			if m.Done {
				c.waitForExit() // so that the GPU is free again
				if m.Error != "" {
					return state, errors.New(m.Error)
				}
				return state, nil
			}
			crash, c.since = &crashError{step: m.Step}, time.Now()
			onStep(m.Step)
		}
	}
}

// child is a job that is running.
type child struct {
	lines <-chan string
	ended <-chan string // receives how it ended, such as "exit status 2"
	since time.Time     // when its current step began
	close func()        // does not wait: a process that is stuck in the kernel cannot be ended
}

// waitForExit waits a few seconds at most, and returns how the child ended.
func (c *child) waitForExit() string {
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
	// CUDA_CACHE_DISABLE keeps the driver from writing compiled PTX under the home directory.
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
		_ = cmd.Wait() // ProcessState has the same information
		ended <- cmd.ProcessState.String()
	}()
	return follow(r, ended, func() { _ = cmd.Process.Kill() }), nil
}

// startInProcess runs a job in a goroutine, for when no child process can be started. A hang
// is still reported, but a crash ends the program.
func startInProcess(j job) *child {
	j.Confined = false
	r, w := io.Pipe()
	ended := make(chan string, 1)
	go func() {
		j.serve(w)
		ended <- fmt.Sprint(w.Close())
	}()
	return follow(r, ended, func() {})
}

// follow returns a child whose lines are read from r.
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
