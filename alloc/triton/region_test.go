package triton_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc/triton"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func newRegion(t *testing.T, dev *driver.Device, server triton.Server, name string, size int, options ...triton.Option) *triton.Region {
	t.Helper()
	r := testutil.Must(triton.NewRegion(dev, server, name, size, options...))(t)
	t.Cleanup(func() {
		r.Forget()
		assert.NoError(t, r.Close())
	})
	return r
}

func TestRegisteredRegionIsNotFreed(t *testing.T) {
	dev, server := setUp(t)
	r := newRegion(t, dev, server, "r", 1000, triton.DeviceID(3))
	tensor := testutil.Must(triton.NewTensor[byte](r, "x", 10))(t)
	require.NoError(t, tensor.Buffer().Close()) // which must not take the memory with it
	require.NoError(t, r.Register(t.Context()))
	assert.Equal(t, []triton.Status{{Name: "r", DeviceID: 3, ByteSize: 1000}}, testutil.Must(server.Regions(t.Context()))(t))

	assert.ErrorIs(t, r.Close(), triton.ErrRegistered)
	tensor = testutil.Must(triton.NewTensor[byte](r, "y", 10))(t)
	for range 2 {
		require.NoError(t, r.Unregister(t.Context()))
		assert.Empty(t, testutil.Must(server.Regions(t.Context()))(t))
	}
	require.NoError(t, r.Close())
	assert.ErrorIs(t, tensor.Buffer().Err(), driver.ErrClosed)
	assert.ErrorIs(t, testutil.ErrOf(tensor.Input(t.Context())), driver.ErrClosed)
	assert.ErrorIs(t, testutil.ErrOf(triton.NewTensor[byte](r, "z")), driver.ErrClosed)
	assert.ErrorIs(t, r.Register(t.Context()), driver.ErrClosed)
}

func TestServerKnowsARegionByItsOwnName(t *testing.T) {
	dev, server := setUp(t)
	for _, name := range []string{"myapp:in", "a+b@c&d=e,f;g$h!i'(j)*k[0]", "a%3Ab", "A-z_0.~"} {
		r := newRegion(t, dev, server, name, 1000)
		x := testutil.Must(triton.NewTensor[float32](r, "x", 4))(t)
		for range 2 {
			require.NoError(t, r.Register(t.Context()), name)
		}
		assert.Equal(t, []triton.Status{{Name: name, ByteSize: 1000}}, testutil.Must(server.Regions(t.Context()))(t))
		post(t, server.url, inference{[]triton.Input{testutil.Must(x.Input(t.Context()))(t)}, []triton.Output{testutil.Must(x.Output(t.Context()))(t)}})
		require.NoError(t, r.Unregister(t.Context()))
		assert.Empty(t, testutil.Must(server.Regions(t.Context()))(t))
	}
}

func TestNamesThatHTTPCannotCarryAreRefused(t *testing.T) {
	dev, server := setUp(t)
	type otherServer struct{ triton.Server } // such as gRPC, which takes any name
	for _, name := range []string{"a b", "a?b", "a#b", "é", "50%", "a%zz", `a"b`, "a|b", "{a}"} {
		err := testutil.ErrOf(triton.NewRegion(dev, server.HTTPServer, name, 1))
		assert.ErrorIs(t, err, driver.ErrInvalid, name)
		assert.ErrorContains(t, err, "does not decode", name)
		assert.ErrorIs(t, newRegion(t, dev, server, name, 1).Register(t.Context()), driver.ErrInvalid, name)
		assert.Equal(t, name, newRegion(t, dev, otherServer{}, name, 1).Name())
	}
	assert.Empty(t, server.takeRequests())
}

func TestUnregisterIsRepeatedUntilTheRegionIsGone(t *testing.T) {
	for _, busy := range []busyBehaviour{deferUnregister, loseUnregister, refuseUnregister} {
		dev, server := setUp(t)
		server.busy = busy
		r := newRegion(t, dev, server, "r", 1000)
		require.NoError(t, r.Register(t.Context()))
		done := sync.OnceFunc(server.use("r"))
		server.onPost(func(w http.ResponseWriter, serve func(http.ResponseWriter)) {
			serve(w)
			done() // the inference ends just after the first request to unregister
		})
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		assert.NoError(t, r.Unregister(ctx), busy)
		cancel()
		assert.Empty(t, testutil.Must(server.Regions(t.Context()))(t), busy)
	}
}

func TestRepeatedUnregisterSparesASuccessor(t *testing.T) {
	dev, server := setUp(t)
	ours, theirs := newRegion(t, dev, server, "r", 1000), newRegion(t, dev, server, "r", 2000)
	require.NoError(t, ours.Register(t.Context()))
	server.onPost(func(w http.ResponseWriter, serve func(http.ResponseWriter)) {
		serve(w)
		server.onPost(nil)
		assert.NoError(t, theirs.Register(t.Context()))
	})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	require.NoError(t, ours.Unregister(ctx))
	assert.EqualValues(t, 2000, testutil.Must(server.Status(t.Context(), "r"))(t).ByteSize)
}

func TestRegisterCanBeRepeated(t *testing.T) {
	dev, server := setUp(t)
	r := newRegion(t, dev, server, "r", 1000)
	for _, before := range []func(){func() {}, func() {}, server.restart} {
		before()
		require.NoError(t, r.Register(t.Context()))
		assert.Len(t, testutil.Must(server.Regions(t.Context()))(t), 1)
	}
}

func TestAnotherClientsRegionIsLeftAlone(t *testing.T) {
	dev, server := setUp(t)
	ours, theirs := newRegion(t, dev, server, "r", 1000), newRegion(t, dev, server, "r", 2000)
	require.NoError(t, ours.Register(t.Context()))
	server.restart()
	require.NoError(t, theirs.Register(t.Context()))

	for _, r := range []*triton.Region{ours, newRegion(t, dev, server, "r", 2000)} {
		err := r.Register(t.Context())
		assert.ErrorIs(t, err, triton.ErrNameTaken)
		assert.ErrorContains(t, err, "end the name with *")
		require.NoError(t, r.Unregister(t.Context()))
		require.NoError(t, r.Close())
		assert.EqualValues(t, 2000, testutil.Must(server.Status(t.Context(), "r"))(t).ByteSize)
	}

	a, b := newRegion(t, dev, server, "r-*", 1), newRegion(t, dev, server, "r-*", 1)
	assert.Regexp(t, `^r-\w{20,}$`, a.Name())
	assert.NotEqual(t, a.Name(), b.Name())
}

func TestUnregisterWaitsUntilTheServerLetsGo(t *testing.T) {
	dev, server := setUp(t)
	r := newRegion(t, dev, server, "r", 1000)
	require.NoError(t, r.Register(t.Context()))
	done := server.use("r")
	polled := func() bool { return len(server.takeRequests()) > 0 }

	// Nor does Register take a region that is on its way out for a registered one.
	for _, call := range []func(context.Context) error{r.Unregister, r.Register} {
		polled()
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() { result <- call(ctx) }()
		for range 3 {
			require.Eventually(t, polled, 10*time.Second, time.Millisecond)
		}
		assert.ErrorIs(t, r.Unregister(gputest.Soon(t)), context.DeadlineExceeded) // waiting for its turn
		cancel()
		assert.ErrorIs(t, <-result, context.Canceled)
		assert.ErrorIs(t, r.Close(), triton.ErrRegistered)
	}
	done()
	require.NoError(t, r.Register(t.Context()))
	testutil.Must(server.Status(t.Context(), "r"))(t)
	require.NoError(t, r.Unregister(t.Context()))
	require.NoError(t, r.Close())
}

func TestRegisterWithNoClearAnswerCountsAsRegistered(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter, func(http.ResponseWriter)){
		"gateway": func(w http.ResponseWriter, serve func(http.ResponseWriter)) {
			serve(httptest.NewRecorder())
			w.WriteHeader(http.StatusGatewayTimeout)
		},
		"dropped": func(_ http.ResponseWriter, serve func(http.ResponseWriter)) {
			serve(httptest.NewRecorder())
			panic(http.ErrAbortHandler)
		},
	} {
		dev, server := setUp(t)
		r := newRegion(t, dev, server, "r", 1000)
		server.onPost(answer)
		require.Error(t, r.Register(t.Context()), name)
		assert.ErrorIs(t, r.Close(), triton.ErrRegistered, name)

		server.onPost(nil)
		require.NoError(t, r.Register(t.Context()), name)
		require.NoError(t, r.Unregister(t.Context()), name)
		assert.Empty(t, testutil.Must(server.Regions(t.Context()))(t), name)
	}
}

func TestRefusedRegionCanBeClosed(t *testing.T) {
	dev, server := setUp(t)
	server.onPost(func(w http.ResponseWriter, _ func(http.ResponseWriter)) { w.WriteHeader(http.StatusNotImplemented) })
	r := newRegion(t, dev, server, "r", 1000)
	assert.ErrorContains(t, r.Register(t.Context()), "--allow-client-shm")
	assert.NoError(t, r.Close())

	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer broken.Close()
	r = newRegion(t, dev, testutil.Must(triton.NewHTTPServer(broken.Client(), broken.URL))(t), "r", 1000)
	assert.Error(t, r.Register(t.Context()))
	assert.NoError(t, r.Close())
}

func TestForgetFreesARegionOfADeadServer(t *testing.T) {
	dev, server := setUp(t)
	r := newRegion(t, dev, server, "r", 1000)
	require.NoError(t, r.Register(t.Context()))
	server.restart()
	server.onPost(func(http.ResponseWriter, func(http.ResponseWriter)) { panic(http.ErrAbortHandler) })
	assert.Error(t, r.Unregister(t.Context()))
	assert.ErrorIs(t, r.Close(), triton.ErrRegistered)
	r.Forget()
	assert.NoError(t, r.Close())
}

func TestCloseBesideRegister(t *testing.T) {
	dev, server := setUp(t)
	for range 10 {
		r := newRegion(t, dev, server, "r-*", 1000)
		var registerErr, closeErr error
		var group sync.WaitGroup
		group.Go(func() { registerErr = r.Register(t.Context()) })
		group.Go(func() { closeErr = r.Close() })
		group.Wait()
		assert.NotEqual(t, registerErr == nil, closeErr == nil, "%v, %v", registerErr, closeErr)
		require.NoError(t, r.Unregister(t.Context()))
	}
}

func TestRegionWithNoServer(t *testing.T) {
	dev, server := setUp(t)
	r := newRegion(t, dev, nil, "r", 1000)
	assert.ErrorContains(t, r.Register(t.Context()), "no server")
	require.NoError(t, server.Register(t.Context(), r.Registration()))
	assert.Equal(t, triton.Status{Name: "r", ByteSize: 1000}, testutil.Must(server.Status(t.Context(), "r"))(t))
	server.restart()
}

func TestRegionArgumentsAreChecked(t *testing.T) {
	dev, server := setUp(t)
	for _, name := range []string{"", "a/b", ".", "..", "a\n", "\xff", strings.Repeat("n", 256)} {
		assert.ErrorIs(t, testutil.ErrOf(triton.NewRegion(dev, server, name, 1)), driver.ErrInvalid, name)
		assert.ErrorIs(t, server.Unregister(t.Context(), name), driver.ErrInvalid, name)
	}
	assert.Empty(t, server.takeRequests())
	assert.ErrorIs(t, testutil.ErrOf(triton.NewRegion(dev, server, "r", 0)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(triton.NewRegion(nil, server, "r", 1)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(triton.NewRegion(dev, server, "r", 1, triton.DeviceID(-1))), driver.ErrInvalid)
	assert.ErrorIs(t, newRegion(t, dev, (*triton.HTTPServer)(nil), "r", 1).Register(t.Context()), driver.ErrInvalid)

	for _, r := range []*triton.Region{nil, {}} {
		for _, err := range []error{r.Register(t.Context()), r.Unregister(t.Context()), r.Close(), testutil.ErrOf(triton.NewTensor[byte](r, "x"))} {
			assert.ErrorIs(t, err, driver.ErrInvalid)
		}
		r.Forget()
		assert.Zero(t, r.Registration())
		assert.Zero(t, r.Addr())
	}
}
