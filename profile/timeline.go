package profile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// timelineVersion counts changes to what a timeline's events mean.
const timelineVersion = 1

// timeline is a file in the Trace Event Format, which has times in microseconds. Its
// processes are the GPU and the Go program, and their threads are the tracks.
type timeline struct {
	Events   []event `json:"traceEvents"`
	Unit     string  `json:"displayTimeUnit"`
	Metadata struct {
		Version   int      `json:"purecudaTimelineVersion"`
		GPU       string   `json:"gpu"`
		Simulated bool     `json:"simulated"`
		Dropped   []string `json:"dropped,omitempty"`
	} `json:"metadata"`

	origin time.Duration // the GPU's time that is shown as 0
	tracks int
}

type event struct {
	Name     string     `json:"name"`
	Category kind       `json:"cat,omitempty"`
	Phase    string     `json:"ph"` // X for a slice of time, and M for the name of a process or a track
	Process  int        `json:"pid"`
	Track    int        `json:"tid"`
	Start    float64    `json:"ts"`
	Length   float64    `json:"dur"`
	Args     *eventArgs `json:"args,omitempty"`
}

type eventArgs struct {
	Name   string  `json:"name,omitempty"`
	Bytes  int64   `json:"bytes,omitempty"`
	Speed  float64 `json:"GB/s,omitempty"`
	Caller string  `json:"caller,omitempty"`
}

const (
	gpuProcess = 1 + iota
	goProcess
)

// slice is a named stretch of the GPU's time.
type slice struct {
	name       string
	kind       kind
	start, end time.Duration
	args       *eventArgs
}

const rangeKind kind = "range"

// WriteTimeline writes the recording as JSON that https://ui.perfetto.dev opens. Each stream
// has a track of its operations and its ranges, and so has each goroutine that began a range;
// goroutines are numbered from 1, and one may take over the track of another that has ended.
// The recording must have been stopped.
func (r *Recording) WriteTimeline(w io.Writer) error {
	const op = "write timeline"
	if err := r.checkComplete(op); err != nil {
		return err
	}
	if w == nil {
		return cudaerr.Wrap(op, errNoWriter)
	}
	t := &timeline{Unit: "ns", origin: r.clock.toGPU(0)}
	m := &t.Metadata
	m.Version, m.GPU, m.Simulated, m.Dropped = timelineVersion, r.profiler.gpu, r.profiler.simulated, r.notes()
	title := r.profiler.describeGPU()
	for _, note := range m.Dropped {
		title += "; " + note
	}
	t.name("process_name", gpuProcess, 0, title)
	t.name("process_name", goProcess, 0, "Go")

	callers := map[*stack]string{}
	for _, track := range r.results {
		t.addTrack(gpuProcess, fmt.Sprint("stream ", track.id), track.slices(callers))
	}
	var order []uint64 // of each goroutine's first range
	goroutines := map[uint64][]slice{}
	for _, n := range r.ranges {
		if goroutines[n.goroutine] == nil {
			order = append(order, n.goroutine)
		}
		start := r.clock.toGPU(n.start)
		end := max(start, r.clock.toGPU(cmp.Or(n.end, r.length)))
		goroutines[n.goroutine] = append(goroutines[n.goroutine], slice{name: n.name, kind: rangeKind, start: start, end: end})
	}
	for i, id := range order {
		t.addTrack(goProcess, fmt.Sprint("goroutine ", i+1), goroutines[id])
	}
	return cudaerr.Wrap(op, json.NewEncoder(w).Encode(t))
}

// slices returns a stream's ranges, outermost first, and then its operations.
func (t timedTrack) slices(callers map[*stack]string) []slice {
	var ranges, operations []slice
	index := map[*namedRange]int{}
	for _, o := range t.operations {
		for _, n := range o.ranges {
			if _, seen := index[n]; !seen {
				index[n], ranges = len(ranges), append(ranges, slice{name: n.name, kind: rangeKind, start: o.start})
			}
			ranges[index[n]].end = o.end
		}
		if callers[o.stack] == "" {
			f := o.stack.frames()[0]
			callers[o.stack] = fmt.Sprintf("%s (%s:%d)", f.Function, f.File, f.Line)
		}
		args := &eventArgs{Bytes: o.bytes, Caller: callers[o.stack]}
		if o.end > o.start {
			args.Speed = float64(o.bytes) / float64(o.end-o.start) // bytes a nanosecond
		}
		operations = append(operations, slice{o.title(), o.kind, o.start, o.end, args})
	}
	return append(ranges, operations...)
}

// addTrack adds a track of slices. Those of one track must nest, so ranges that only
// overlap others go on further tracks of the same name.
func (t *timeline) addTrack(process int, name string, all []slice) {
	slices.SortStableFunc(all, func(a, b slice) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end)) })
	for len(all) > 0 {
		t.tracks++
		t.name("thread_name", process, t.tracks, name)
		var overlapping []slice
		var open []time.Duration // the ends of the slices that the next would be within
		for _, s := range all {
			for len(open) > 0 && open[len(open)-1] <= s.start {
				open = open[:len(open)-1]
			}
			if len(open) > 0 && open[len(open)-1] < s.end {
				overlapping = append(overlapping, s)
				continue
			}
			open = append(open, s.end)
			t.Events = append(t.Events, event{s.name, s.kind, "X", process, t.tracks, microseconds(s.start - t.origin), microseconds(s.end - s.start), s.args})
		}
		all = overlapping
	}
}

func (t *timeline) name(what string, process, track int, name string) {
	t.Events = append(t.Events, event{Name: what, Phase: "M", Process: process, Track: track, Args: &eventArgs{Name: name}})
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
