package staging

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWorkersCountAsContendedForAWhileAfterTwoJobsOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // stops the clock
		var pool workerPool
		first, second := new(job), new(job)
		pool.addJob(first)
		assert.False(t, pool.uncontended())
		pool.removeJob(first)
		assert.True(t, pool.uncontended(), "after one job by itself")

		pool.addJob(first)
		pool.addJob(second)
		pool.removeJob(first)
		pool.removeJob(second)
		assert.False(t, pool.uncontended())
		time.Sleep(2 * idleTimeout)
		assert.True(t, pool.uncontended())
	})
}
