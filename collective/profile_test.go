package collective_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/profile"
)

func testProfile(t *testing.T, r *rank) {
	a, b := gputest.Make[float32](t, r.s, 8), gputest.Make[float32](t, r.s, 8)
	profiler := testutil.Must(profile.New(r.dev))(t)
	defer profiler.Close()
	recording := testutil.Must(profiler.Record())(t)
	r.run(t, collective.AllReduce(a, a, collective.Sum))
	r.run(t, collective.Broadcast(a, 0), collective.Broadcast(b, 0))
	require.NoError(t, r.s.Wait(limited(t)))
	require.NoError(t, recording.Stop(limited(t)))

	var file bytes.Buffer
	var timeline struct {
		TraceEvents []struct {
			Name, Cat string
			Args      struct{ Caller string }
		}
	}
	require.NoError(t, recording.WriteTimeline(&file))
	require.NoError(t, json.Unmarshal(file.Bytes(), &timeline))
	var names []string
	for _, e := range timeline.TraceEvents {
		if e.Cat == "library" {
			names = append(names, e.Name)
			assert.Contains(t, e.Args.Caller, "_test.go:")
		}
	}
	assert.Equal(t, []string{"all-reduce", "run collectives"}, names)
}
