package isolate

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

var errTest = errors.New("test")

func TestCallSurvivesAnyEnd(t *testing.T) {
	assert.NoError(t, Call(func() error { return nil }))
	assert.Same(t, errTest, Call(func() error { return errTest }))
	assert.ErrorIs(t, Call(func() error { runtime.Goexit(); return nil }), ErrGoexit)
	err := Call(func() error { panic("boom") })
	assert.ErrorContains(t, err, "panic: boom")
	assert.ErrorContains(t, err, "TestCallSurvivesAnyEnd", "the stack")
}

func TestAResultIsReturnedOrDiscardedButNeverBoth(t *testing.T) {
	for _, takes := range []time.Duration{1, 2, 3} { // the deadline is at 2
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2)
			defer cancel()
			start, discarded := time.Now(), make(chan int, 1)
			got, err := CallContext(ctx, func() (int, error) { time.Sleep(takes); return 7, nil }, func(v int) { discarded <- v })
			assert.Equal(t, min(takes, 2), time.Since(start))
			time.Sleep(time.Second)
			if err == nil {
				assert.Equal(t, 7, got)
				assert.Empty(t, discarded)
			} else {
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.Zero(t, got)
				assert.Len(t, discarded, 1)
			}
		})
	}
}

func TestNothingIsCalledUnderAnEndedContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := CallContext(ctx, func() (int, error) { t.Error("called"); return 0, nil }, nil)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAWaitingCallerEndsAsTheFunctionDid(t *testing.T) {
	call := func(end func()) {
		_, _ = CallContext(t.Context(), func() (int, error) { end(); return 0, nil }, nil)
	}
	assert.PanicsWithValue(t, "boom", func() { call(func() { panic("boom") }) })
	assert.ErrorIs(t, Call(func() error { call(runtime.Goexit); return nil }), ErrGoexit)
}
