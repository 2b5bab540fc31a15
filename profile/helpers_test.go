package profile_test

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	pprof "github.com/google/pprof/profile"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/profile"
)

// rig is a profiled device with a stream and the test kernels.
type rig struct {
	*profile.Profiler
	gputest.Kernels
	t   testing.TB
	dev *driver.Device
	s   *driver.Stream
}

func newRig(t testing.TB, dev *driver.Device) *rig {
	return &rig{testutil.Must(profile.New(dev))(t), gputest.Load(t, dev), t, dev, gputest.Stream(t, dev)}
}

// record returns a recording of fn.
func (r *rig) record(fn func(), options ...profile.RecordOption) *profile.Recording {
	r.t.Helper()
	rec := testutil.Must(r.Record(options...))(r.t)
	fn()
	require.NoError(r.t, rec.Stop(r.t.Context()))
	return rec
}

// recordBackToBack is record with the stream held up until well after fn has queued its work. Each
// operation then starts when the one before it ends, however busy the host is.
func (r *rig) recordBackToBack(fn func()) *profile.Recording {
	r.t.Helper()
	release := gputest.Stall(r.t, r.s)
	return r.record(func() {
		fn()
		time.Sleep(100 * time.Millisecond)
		release()
	})
}

func (r *rig) spin(s *driver.Stream, d time.Duration) {
	r.t.Helper()
	require.NoError(r.t, s.Launch(r.Spin, driver.Cover(1, 1), d))
}

func parse(t testing.TB, write func(io.Writer) error) *pprof.Profile {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, write(&file))
	return testutil.Must(pprof.Parse(&file))(t)
}

// byFrame sums a type of sample by the name of a frame, counted from the innermost, without
// its package.
func byFrame(t testing.TB, p *pprof.Profile, sampleType string, frame int) map[string]int64 {
	t.Helper()
	column, sums := testutil.Must(p.SampleIndexByName(sampleType))(t), map[string]int64{}
	for _, s := range p.Sample {
		name := s.Location[frame].Line[0].Function.Name
		if _, function, ok := strings.Cut(name, "profile_test."); ok {
			name = function
		}
		if s.Value[column] != 0 {
			sums[name] += s.Value[column]
		}
	}
	return sums
}

type timeline struct {
	Events   []event `json:"traceEvents"`
	Metadata struct {
		Version   int `json:"purecudaTimelineVersion"`
		Simulated bool
		Dropped   []string
	}
}

type event struct {
	Name, Cat, Ph string
	Pid, Tid      int
	Start         float64 `json:"ts"`
	Dur           float64
	Args          struct {
		Name, Caller string
		Bytes        int64
		Speed        float64 `json:"GB/s"`
	}
}

func (e event) end() float64 { return e.Start + e.Dur }

func parseTimeline(t testing.TB, rec *profile.Recording) (tl timeline) {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, rec.WriteTimeline(&file))
	require.NoError(t, json.Unmarshal(file.Bytes(), &tl))
	return tl
}

// tracks returns the slices of each track whose name has a prefix.
func (tl timeline) tracks(prefix string) (tracks [][]event) {
	for _, e := range tl.Events {
		if e.Name != "thread_name" || e.Ph != "M" || !strings.HasPrefix(e.Args.Name, prefix) {
			continue
		}
		tracks = append(tracks, slices.DeleteFunc(slices.Clone(tl.Events), func(s event) bool { return s.Ph != "X" || s.Tid != e.Tid }))
	}
	return tracks
}

func names(events []event) (names []string) {
	for _, e := range events {
		names = append(names, e.Name)
	}
	return names
}
