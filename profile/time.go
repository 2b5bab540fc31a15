package profile

import (
	"io"
	"strconv"
	"strings"

	pprof "github.com/google/pprof/profile"
)

// WriteTime writes a pprof profile of the GPU's time, by kernel or other operation, and by the
// Go stack that queued it. The recording must have been stopped.
//
// Its types of sample are time, operations, and bytes for copies and fills. Its labels are
// kind, stream and range. Streams run side by side, so the total can exceed the recording's
// length. A stream's waits for another are left out.
func (r *Recording) WriteTime(w io.Writer) error {
	const op = "write time profile"
	if err := r.checkComplete(op); err != nil {
		return err
	}
	timeType := "time"
	if r.profiler.simulated {
		timeType = "simulated_time"
	}
	b := r.profiler.newBuilder(r.clock.start, &pprof.ValueType{Type: timeType, Unit: "nanoseconds"},
		&pprof.ValueType{Type: "operations", Unit: "count"}, &pprof.ValueType{Type: "bytes", Unit: "bytes"})
	b.DurationNanos, b.Comments = int64(r.length), append(b.Comments, r.notes()...)

	type key struct {
		name, ranges string
		kind         kind
		stream       uint32
		stack        *stack
	}
	sums := map[key][]int64{}
	for _, t := range r.results {
		for _, o := range t.operations {
			if o.kind == waitKind {
				continue
			}
			var ranges []string
			for _, n := range o.ranges {
				ranges = append(ranges, text(n.name))
			}
			k := key{o.name, strings.Join(ranges, "\n"), o.kind, t.id, o.stack}
			if sums[k] == nil {
				sums[k] = make([]int64, len(b.SampleType))
				labels := map[string][]string{"kind": {string(o.kind)}, "stream": {strconv.Itoa(int(t.id))}}
				if ranges != nil {
					labels["range"] = ranges
				}
				b.add(o.title(), o.stack, labels, sums[k])
			}
			sums[k][0] += int64(o.end - o.start)
			sums[k][1]++
			sums[k][2] += o.bytes
		}
	}
	return b.write(op, w)
}

// title returns the name that the outputs give an operation.
func (o *operation) title() string {
	switch o.kind {
	case kernelKind:
		return strings.TrimPrefix(o.name, "launch ")
	case graphKind:
		return "graph replay"
	}
	return o.name
}
