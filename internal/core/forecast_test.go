package core

import (
	"context"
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
		{"with outliers", []time.Duration{100, 600, 9000, 620, 610, 600, 630, 650}, 585, 755},
		{"irregular", []time.Duration{1000, 1300, 1600, 1900}, 0, 0},
		{"after a change", []time.Duration{600, 600, 600, 600, 600, 600, 3000, 3000, 3000, 3000, 3000, 3000}, 2925, 3425},
		{"long", []time.Duration{100_000, 100_200}, 99_000, 101_000},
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
	for _, short := range []func(){h.noteSpin, func() { h.noteSleep(shortSpin + wakeDelay) }} {
		for range 2 * historyLen {
			h.noteSleep(time.Millisecond)
		}
		assert.True(t, h.alwaysLong())
		short()
		assert.False(t, h.alwaysLong())
	}
}

func TestAWaiterSleepsUntilItsWindowOpens(t *testing.T) {
	start := time.Now()
	w := window{start.Add(50_000 * µs), start.Add(51_000 * µs)}
	for at, want := range map[time.Duration]time.Duration{
		0: minEarlyPollInterval, 8000 * µs: 500 * µs, 40_000 * µs: maxEarlyPollInterval,
		49_900 * µs: 100*µs - wakeDelay, 49_990 * µs: 0, 50_500 * µs: 0,
	} {
		assert.Equal(t, want, w.sleepAt(start.Add(at), start), "at %v", at)
	}
}

func TestAWrongForecastOnlyCostsTime(t *testing.T) {
	d, _ := openSimulated(t)
	expect := func(length time.Duration) *Stream {
		s := newStream(t, d)
		for range historyLen {
			s.history.noteSleep(length)
		}
		return s
	}
	early := queueFunc(t, expect(time.Hour), func() { time.Sleep(time.Millisecond) })
	assert.NoError(t, early.Wait(t.Context()))

	late := queueFunc(t, expect(100*µs), func() { time.Sleep(5 * time.Millisecond) })
	assert.NoError(t, late.Wait(t.Context()))
	assert.True(t, late.Reached())

	never, _ := block(t, expect(time.Hour))
	assert.ErrorIs(t, never.Wait(soon(t)), context.DeadlineExceeded)
}
