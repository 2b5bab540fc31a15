package semaphore

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEachTokenGoesToOneSleeper(t *testing.T) {
	const sleepers = 8
	var s Semaphore
	assert.False(t, s.Acquire(time.Millisecond))
	var all sync.WaitGroup
	for range sleepers {
		all.Go(func() {
			for !s.Acquire(time.Hour) {
				t.Log("a signal ended a sleep")
			}
		})
	}
	time.Sleep(10 * time.Millisecond)
	s.Add(sleepers + 1)
	s.Wake(sleepers)
	all.Wait()
	assert.True(t, s.TryAcquire())
	assert.False(t, s.TryAcquire())
}
