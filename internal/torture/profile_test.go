package torture

import (
	"context"
	"io"

	"github.com/purecuda/purecuda/profile"
)

var profileOperations = []operation{
	{"profile.New and Profiler.WriteMemory", exclusive | once, func(r *rig) trial {
		r.zeros("buffer")
		return trial{run: func(context.Context) error {
			p, err := profile.New(r.dev)
			if err != nil {
				return err
			}
			return own(r, "result", p).WriteMemory(io.Discard)
		}}
	}},
	{"a recording", exclusive | once, func(r *rig) trial {
		p := own(r, "profiler", must(profile.New(r.dev)))
		b, x := r.filled("buffer")
		return r.yields(b, doubled(x), func(ctx context.Context) error {
			recording, err := p.Record()
			if err != nil {
				return err
			}
			step := profile.Begin(r.s, "step")
			err = r.double(r.s, b)
			step.End()
			return inTurn(
				func() error { return err },
				func() error { return recording.Stop(ctx) },
				func() error { return recording.WriteTimeline(io.Discard) })
		})
	}},
}
