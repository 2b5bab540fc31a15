package alloc_test

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// churn has goroutines share the painters' streams to allocate, fill, check and
// close buffers of up to 1<<maxBits words, and never wait.
func churn(t *testing.T, painters []painter, goroutines, rounds, maxBits int, options ...alloc.MakeOption) {
	t.Helper()
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(uint64(g), 1))
			for range rounds {
				if !assert.NoError(t, churnOnce(r, painters[g%len(painters)], painters[r.IntN(len(painters))], maxBits, options)) {
					return
				}
			}
		})
	}
	wg.Wait()
	for _, p := range painters {
		assert.Zero(t, p.mistakes(t), "wrong words")
	}
}

func churnOnce(r *rand.Rand, home, other painter, maxBits int, options []alloc.MakeOption) error {
	n := 1 << r.IntN(maxBits+1)
	if r.IntN(2) == 0 {
		n = 1 + r.IntN(n) // the round sizes hit in the shards, and these are split and merged
	}
	value, zeroed := r.Uint32(), r.IntN(2) == 0
	if !zeroed {
		options = append([]alloc.MakeOption{alloc.Uninitialized()}, options...)
	}
	buf, err := alloc.Make[uint32](home.s, n, options...)
	if err != nil {
		return err
	}
	user := home
	switch r.IntN(8) {
	case 0: // only the other stream uses it
		user = other
	case 1: // both read it at once
		if zeroed {
			return errors.Join(other.verify(buf, 0), home.verify(buf, 0), buf.Close())
		}
	case 2: // nobody uses it
		return buf.Close()
	}
	if zeroed {
		err = user.verify(buf, 0)
	}
	return errors.Join(err, user.paint(buf, value), user.verify(buf, value), buf.Close())
}

func TestManyGoroutinesOnFewStreamsSeeNoWrongByte(t *testing.T) {
	dev := cudatest.Device(t, withPaint()...)
	rounds, maxBits := 1000, 22
	if dev.Simulated() {
		rounds, maxBits = 30, 13
	}
	painters := newPainters(t, dev, 8)
	churn(t, painters, 64, rounds, maxBits)

	stats := testutil.Must(alloc.DefaultCache(dev))(t).Stats()
	t.Logf("%+v", stats)
	assert.EqualValues(t, 64*rounds, stats.Frees)
	assert.EqualValues(t, 256*len(painters), stats.Live)
}

func TestVerifyNoticesWrongWords(t *testing.T) {
	p := newPainters(t, cudatest.Device(t, withPaint()...), 1)[0]
	buf := testutil.Must(alloc.Make[uint32](p.s, 1000))(t)
	defer buf.Close()
	require.NoError(t, p.paint(buf.Slice(997, 1000), 7))
	require.NoError(t, p.verify(buf, 0))
	assert.Equal(t, 3, p.mistakes(t))
}
