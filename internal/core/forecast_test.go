package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const µs = time.Microsecond

func TestAForecastNeedsMostWaitsToAgree(t *testing.T) {
	start := time.Now()
	for _, c := range []struct {
		name          string
		waits         []time.Duration // in µs, oldest first
		opens, closes time.Duration
	}{
		{"no waits", nil, 0, 0},
		{"one wait", []time.Duration{600}, 0, 0},
		{"repeated", []time.Duration{640, 600, 690}, 585, 755},
		{"with outliers", []time.Duration{100, 600, 9000, 620, 610}, 585, 755},
		{"irregular", []time.Duration{1000, 1300, 1600, 1900}, 0, 0},
		{"after a change", []time.Duration{600, 600, 600, 600, 600, 600, 3000, 3000, 3000, 3000, 3000}, 2985, 3485},
		{"long", []time.Duration{100_000, 100_200}, 99_985, 100_985},
	} {
		var h waitHistory
		for _, length := range c.waits {
			h.noteSleep(length * µs)
		}
		var want window
		if c.closes > 0 {
			want = window{start.Add(c.opens * µs), start.Add(c.closes * µs)}
		}
		assert.Equal(t, want, h.forecast(start), c.name)
	}
}

func TestOneShortWaitRestoresTheFullSpin(t *testing.T) {
	var h waitHistory
	for range 2 * historyLen {
		h.noteSleep(time.Millisecond)
	}
	assert.True(t, h.alwaysSleeps())
	h.noteSpin()
	assert.False(t, h.alwaysSleeps())
}

func TestThePollerSpinsOnlyInAWindow(t *testing.T) {
	start := time.Now()
	expected := window{start.Add(1000 * µs), start.Add(1200 * µs)}
	q := poller{waiting: map[probe]*waiterHeap{new(countingProbe): {{expected: expected}}}}
	for at, want := range map[time.Duration]time.Duration{
		0: pollInterval, 900 * µs: 100*µs - wakeDelay, 990 * µs: 0, 1100 * µs: 0, 1201 * µs: fastPollInterval,
	} {
		assert.Equal(t, want, q.fitToWindows(start.Add(at), fastPollInterval), "at %v", at)
	}
}
