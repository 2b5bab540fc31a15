package profile

import (
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Programs read timelines, so a change to this sample's meaning needs a new timelineVersion.
func TestTheTimelineMatchesItsStoredSample(t *testing.T) {
	const us = time.Microsecond
	here := new(stack)
	runtime.Callers(1, here[:])
	step := &namedRange{name: "step", goroutine: 7, start: 1 * us, end: 9 * us}
	r := &Recording{
		profiler: &Profiler{gpu: "Sample GPU"}, complete: make(chan struct{}), limits: limits{operations: 4},
		ranges: []*namedRange{step}, dropped: [dropReasons]int{tooMany: 2},
		results: []timedTrack{{id: 3, operations: []*operation{
			{name: "upload", kind: copyKind, bytes: 100_000, stack: here, ranges: []*namedRange{step}, start: 2 * us, end: 6 * us},
			{name: "launch scale", kind: kernelKind, stack: here, ranges: []*namedRange{step}, start: 6 * us, end: 8500},
			{name: "launch graph", kind: graphKind, stack: here, start: 20 * us, end: 50 * us},
		}}},
	}
	close(r.complete)
	var got strings.Builder
	require.NoError(t, r.WriteTimeline(&got))
	want, err := os.ReadFile("testdata/timeline-v1.json")
	require.NoError(t, err)
	caller := regexp.MustCompile(`[^"]*StoredSample \([^"]*timeline_test.go:\d+\)`)
	assert.JSONEq(t, string(want), caller.ReplaceAllString(got.String(), "main.step (/src/main.go:12)"))
}
