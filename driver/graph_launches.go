package driver

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// launchLog has a copy of each launch that one run of an updatable function makes.
type launchLog struct {
	dryRun   bool // the launches go no further
	launches []*loggedLaunch
}

type loggedLaunch struct {
	launch
	kernel *Kernel
}

// launchLogOf returns the log that launches on s go to, or nil. s is being captured.
func launchLogOf(s *Stream) *launchLog { return core.PerCapture[captureState](s.core()).log }

func (log *launchLog) reset(dryRun bool) { log.dryRun, log.launches = dryRun, log.launches[:0] }

// logLaunch logs l if s is running an updatable function, and reports whether that is
// all there is to do. s is being captured.
func (s *Stream) logLaunch(k *Kernel, config *LaunchConfig, l *launch) (done bool, err error) {
	state := core.PerCapture[captureState](s.core())
	if state.log == nil {
		return false, nil
	}
	if state.log.dryRun {
		if config.SharedMemory != 0 || l.Cluster[0] != 0 {
			err = k.with(k.op, func(t calls.Table, c cu.Context) error { return k.allow(t, c, config.SharedMemory, l.Cluster) })
		}
		if err == nil {
			err = s.core().Use(k.op, l.uses...)
		}
		if err != nil {
			return true, err
		}
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	state.log.add(k, l)
	return state.log.dryRun, nil
}

// add copies l, into the space of an earlier run's launch if there is one.
func (log *launchLog) add(k *Kernel, l *launch) {
	n := len(log.launches)
	log.launches = slices.Grow(log.launches, 1)[:n+1]
	if log.launches[n] == nil {
		log.launches[n] = new(loggedLaunch)
	}
	saved := log.launches[n]
	if saved.layout != l.layout {
		saved.layOut(l.layout)
	}
	args, scratch := saved.Args, saved.Scratch
	for i, arg := range l.Args {
		copy(args[i], arg)
	}
	saved.kernel, saved.Launch = k, l.Launch
	saved.Args, saved.Scratch, saved.First = args, scratch, false
}

// difference says why kernel nodes that were made from log cannot do next, or returns "".
func (log *launchLog) difference(next *launchLog) string {
	if len(log.launches) != len(next.launches) {
		return fmt.Sprintf("it launched %d kernels %q, and now launches %d %q", len(log.launches), log.names(), len(next.launches), next.names())
	}
	for i, before := range log.launches {
		switch now := next.launches[i]; {
		case before.Cluster != now.Cluster:
			return fmt.Sprintf("the Cluster of %s was %v, and is now %v", now.kernel.displayName(), before.Cluster, now.Cluster)
		case before.Cooperative != now.Cooperative:
			return fmt.Sprintf("Cooperative of %s was %t, and is now %t", now.kernel.displayName(), before.Cooperative, now.Cooperative)
		}
	}
	return ""
}

func (log *launchLog) names() (names []string) {
	for _, l := range log.launches {
		names = append(names, l.kernel.displayName())
	}
	return names
}

// changedArgument names the first thing that differs in next, which has as many
// launches, or returns "". It passes over structs, whose padding may hold anything.
func (log *launchLog) changedArgument(next *launchLog) string {
	for i, before := range log.launches {
		now := next.launches[i]
		if !before.sameShape(now) || before.layout != now.layout {
			return "it launches " + before.kernel.displayName() + " in another way"
		}
		for j, t := range *now.layout {
			mayHavePadding := !t.IsMemory() && (t.Go.Kind() == reflect.Struct || t.Go.Kind() == reflect.Array)
			if !mayHavePadding && !bytes.Equal(before.Args[j], now.Args[j]) {
				return fmt.Sprintf("it gives %s another argument %d", now.kernel.displayName(), j+1)
			}
		}
	}
	return ""
}

func (l *loggedLaunch) sameShape(other *loggedLaunch) bool {
	return l.Function == other.Function && l.Grid == other.Grid && l.Block == other.Block && l.Shared == other.Shared
}

// isEmpty reports whether l launches nothing. The driver takes no such launch, so
// its node is disabled instead.
func (l *loggedLaunch) isEmpty() bool { return l.Grid[0] == 0 }

// addNode adds l to the capture of s. An empty launch gets the smallest grid for now.
func (l *loggedLaunch) addNode(s *Stream) (node cu.GraphNode, err error) {
	launch := l.Launch
	if l.isEmpty() {
		launch.Grid = [3]uint32{max(l.Cluster[0], 1), max(l.Cluster[1], 1), max(l.Cluster[2], 1)}
	}
	work := func(t calls.Table, c cu.Context, h cu.Stream) error {
		if err := t.LaunchKernel(c, &launch, h); err != nil {
			return l.kernel.explainLaunch(err, l.Block)
		}
		_, last, err := t.StreamGetCaptureInfo(c, h)
		if err == nil && len(last) != 1 {
			err = cu.ErrorStreamCaptureInvalidated
		}
		if err == nil {
			node = last[0]
		}
		return err
	}
	err = s.core().Device().RetryOutOfMemory(func() error { return s.core().Enqueue(l.kernel.op, work) })
	return node, err
}

// changeLaunch makes a kernel node do to in place of from.
func changeLaunch(t calls.Table, c cu.Context, exec cu.GraphExec, node cu.GraphNode, from, to *loggedLaunch) error {
	if !to.isEmpty() && (!from.sameShape(to) || !slices.EqualFunc(from.Args, to.Args, bytes.Equal)) {
		if err := t.GraphExecKernelNodeSetParams(c, exec, node, &to.Launch); err != nil {
			return to.kernel.explainLaunch(err, to.Block)
		}
	}
	if from.isEmpty() == to.isEmpty() {
		return nil
	}
	return t.GraphNodeSetEnabled(c, exec, node, !to.isEmpty())
}
