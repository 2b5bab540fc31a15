package torture

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
)

// atOnce stands for no point in particular: the two sides start together, and
// nothing orders them that could hide a race from the detector.
var atOnce = point{function: "nothing"}

// race runs a prepared trial, and has rival start when that comes to a point. The
// trial has to give its result or an error that matches allowed.
func (w world) race(t *testing.T, what string, trial trial, at point, rival func() error, allowed error) {
	what = fmt.Sprintf("%s at %v", what, at)
	var rivalErr error
	finished := make(chan struct{})
	start := sync.OnceFunc(func() {
		go func() {
			defer close(finished)
			rivalErr = rival()
		}()
	})
	if at == atOnce {
		start()
	} else {
		defer w.watch(func(p point) {
			if p != at {
				return
			}
			start()
			select {
			case <-finished:
			case <-time.After(time.Millisecond): // it may well have to wait for this call
			}
		})()
	}

	err := within(t, what, func() error {
		err := trial.run(background)
		start()
		<-finished
		if err != nil {
			return err
		}
		return trial.verify()
	})
	for _, err := range []error{err, rivalErr, within(t, what, w.tearDown)} {
		if !errors.Is(err, allowed) {
			assert.NoError(t, err, what)
		}
	}
}

func (w world) assertEnd(t *testing.T, what any) {
	left, err := w.end()
	assert.NoError(t, err, what)
	assert.Zero(t, left, what)
}

func TestEachHandleClosesUnderEachOperation(t *testing.T) {
	forEachOperation(t, func(t *testing.T, o operation, dir string) {
		w := makeWorld(o, dir, false)
		require.NoError(t, w.complete(o)) // what happens only the first time has no handle to close
		handles, points := w.survey(t, o, 1)
		for i, name := range handles {
			if name == lent {
				continue
			}
			for _, at := range append(points, atOnce) {
				trial, err := w.prepare(o)
				require.NoError(t, err)
				h := w.handles[i]
				w.race(t, "closing the "+name, trial, at, func() error { return errors.Join(h.Close(), w.scribble()) }, driver.ErrClosed)
				assert.Empty(t, w.sim.Violations(), "closing the %s at %v", name, at)
			}
		}
		w.assertEnd(t, "in the end")
	})
}

// scribble zeroes memory that the cache takes to be free.
func (r *rig) scribble() error {
	b, err := alloc.Make[float32](r.witness, r.n)
	if err != nil {
		return err
	}
	return errors.Join(r.witness.Wait(background), b.Close())
}

// raceAfresh is for a rival that leaves nothing of a world to use again.
func raceAfresh(t *testing.T, what string, allowed error, rival func(world) error) {
	forEachOperation(t, func(t *testing.T, o operation, dir string) {
		w := newWorld(o, dir)
		_, points := w.survey(t, o, 1)
		w.assertEnd(t, "undisturbed")
		for _, at := range append(afford(o, points, 3), atOnce) {
			w := newWorld(o, dir)
			trial, err := w.prepare(o)
			require.NoError(t, err)
			w.race(t, what, trial, at, func() error { return rival(w) }, allowed)
			w.assertEnd(t, at)
		}
	})
}

func TestTheDeviceClosesUnderEachOperation(t *testing.T) {
	raceAfresh(t, "closing the device", driver.ErrClosed, func(w world) error {
		if w.peer == nil {
			return w.closeDevice()
		}
		peerErr := make(chan error)
		go func() { peerErr <- w.peer.Close() }() // the other may have to wait
		return errors.Join(w.closeDevice(), <-peerErr)
	})
}

func TestTheGPUFaultsUnderEachOperation(t *testing.T) {
	raceAfresh(t, "a fault", cu.ErrorIllegalAddress, func(w world) error { return w.sim.Fault(0, cu.ErrorIllegalAddress) })
}
