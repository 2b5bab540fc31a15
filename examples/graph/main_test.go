package main

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func TestReplaysAgreeWithPlainWorkAndTheCPU(t *testing.T) {
	dev := cudatest.Device(t)
	s, err := dev.NewStream()
	require.NoError(t, err)
	m, err := newSummer(dev, 20_000)
	require.NoError(t, err)
	defer m.pinnedInput.Close()
	defer m.pinnedResult.Close()
	graph, err := dev.Capture(func(s *driver.Stream) error { return m.queue(t.Context(), s) })
	require.NoError(t, err)

	r := rand.New(rand.NewPCG(1, 2))
	for _, m.count = range []int{len(m.input), 0, 777} {
		var want float64
		for i := range m.input {
			if m.input[i] = float32(r.IntN(1000)); i < m.count {
				want += float64(m.input[i])
			}
		}
		m.results = nil
		require.NoError(t, errors.Join(graph.Update(), s.LaunchGraph(graph), s.LaunchGraph(graph), m.queue(t.Context(), s), s.Wait(t.Context())))
		assert.Equal(t, []float64{want, want, want}, m.results)
	}

	picture, err := graph.DOT()
	require.NoError(t, err)
	assert.Contains(t, picture, "sumParts")
	assert.Contains(t, picture, "sumAll")
}
