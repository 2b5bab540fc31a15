package main

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/profile"
)

func newService(t *testing.T, dev *driver.Device, slots int, limit int64) *service {
	t.Helper()
	g, err := newGPU(dev, async.StreamConfig{Strategy: async.PerSlot, Slots: slots}, limit)
	require.NoError(t, err)
	return &service{gpu: g, timeout: time.Minute}
}

func call(svc *service, method, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	svc.handler().ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
	return w
}

// ask sends n random numbers, checks the answer, and returns where it was computed.
func ask(t *testing.T, svc *service, n int) string {
	t.Helper()
	random := rand.New(rand.NewPCG(1, uint64(n)))
	x, want := make([]float32, n), make([]float32, n)
	for i := range x {
		x[i] = float32(random.NormFloat64())
		want[i] = x[i] / (1 + float32(math.Abs(float64(x[i]))))
	}
	body, err := json.Marshal(x)
	assert.NoError(t, err)

	w := call(svc, http.MethodPost, "/softsign", string(body))
	var got reply
	assert.NoError(t, json.Unmarshal(w.Body.Bytes(), &got), "%d %s", w.Code, w.Body)
	assert.Equal(t, want, got.Values)
	return got.On
}

func TestProfilesAreServedOnlyOnRequest(t *testing.T) {
	dev := cudatest.Device(t)
	svc := newService(t, dev, 1, 1<<20)
	assert.Equal(t, http.StatusNotFound, call(svc, http.MethodGet, "/debug/gpu/memory", "").Code)
	var err error
	svc.profiler, err = profile.New(dev)
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, call(svc, http.MethodGet, "/debug/gpu/memory", "").Code)
}

func TestManyRequestsShareFewSlots(t *testing.T) {
	svc := newService(t, cudatest.Device(t), 3, 1<<20)
	var clients sync.WaitGroup
	for i := range 32 {
		clients.Go(func() { assert.Equal(t, "gpu", ask(t, svc, i*i*11)) })
	}
	clients.Wait()
	assert.Zero(t, svc.gpu.memory.Stats().Live)
}

func TestWhatIsOverTheLimitGoesToTheCPU(t *testing.T) {
	svc := newService(t, cudatest.Device(t), 1, 4096)
	assert.Equal(t, "cpu", ask(t, svc, 1025))
	assert.Equal(t, "gpu", ask(t, svc, 1024))
}

func TestDeadlineEndsARequestAndLosesNoSlot(t *testing.T) {
	svc := newService(t, cudatest.Device(t), 1, 1<<20)
	assert.Equal(t, "gpu", ask(t, svc, 10))

	// Stall the only stream behind the set's back.
	slot, err := svc.gpu.streams.Acquire(t.Context())
	require.NoError(t, err)
	s, err := slot.Stream("")
	require.NoError(t, err)
	slot.Release()
	stall, resume := context.WithTimeout(t.Context(), 5*time.Second)
	defer resume()
	require.NoError(t, s.LaunchFunc(func() { <-stall.Done() }))

	svc.timeout = 30 * time.Millisecond
	for _, waitsFor := range []string{"its result", "the slot"} {
		assert.Equal(t, http.StatusServiceUnavailable, call(svc, http.MethodPost, "/softsign", "[1]").Code, waitsFor)
	}
	assert.NoError(t, stall.Err(), "the requests waited for the stream")

	resume()
	svc.timeout = time.Minute
	assert.Equal(t, "gpu", ask(t, svc, 100))
	assert.Zero(t, svc.gpu.memory.Stats().Live)
}

func TestAbandonedRequestsStayWithinTheMemoryBound(t *testing.T) {
	const n = 1 << 10
	svc := newService(t, cudatest.Device(t), 8, 2*4*n)
	assert.Equal(t, "gpu", ask(t, svc, n))

	// Stall every slot's stream.
	stall, resume := context.WithTimeout(t.Context(), 10*time.Second)
	defer resume()
	var slots []*async.Slot
	var streams []*driver.Stream
	for range 8 {
		slot, err := svc.gpu.streams.Acquire(t.Context())
		require.NoError(t, err)
		s, err := slot.Stream("")
		require.NoError(t, err)
		slots, streams = append(slots, slot), append(streams, s)
	}
	for i, slot := range slots {
		slot.Release()
		require.NoError(t, streams[i].LaunchFunc(func() { <-stall.Done() }))
	}

	svc.timeout = 30 * time.Millisecond
	body := "[1" + strings.Repeat(",1", n-1) + "]"
	for range 6 {
		assert.Equal(t, http.StatusServiceUnavailable, call(svc, http.MethodPost, "/softsign", body).Code)
	}
	assert.LessOrEqual(t, svc.gpu.memory.Stats().Allocations, int64(1+2), "only two requests fit")

	resume()
	svc.timeout = time.Minute
	assert.Equal(t, "gpu", ask(t, svc, 2*n))
}

func TestFaultFailsTheProbe(t *testing.T) {
	dev := cudatest.Simulated(t)
	svc := newService(t, dev, 1, 1<<20)
	assert.Equal(t, http.StatusOK, call(svc, http.MethodGet, "/healthz", "").Code)

	require.NoError(t, cudatest.SimulatorOf(dev).Fault(0, cu.ErrorIllegalAddress))
	assert.Equal(t, http.StatusInternalServerError, call(svc, http.MethodGet, "/healthz", "").Code)
	assert.Equal(t, http.StatusInternalServerError, call(svc, http.MethodPost, "/softsign", "[1]").Code)
}

func TestBadRequests(t *testing.T) {
	for _, body := range []string{"", "{}", `["1"]`, "[1e99]", "[1,"} {
		assert.Equal(t, http.StatusBadRequest, call(&service{}, http.MethodPost, "/softsign", body).Code, body)
	}
}

func TestServesWithoutAGPUAndStops(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error)
	go func() { served <- serve(ctx, listener, new(service).handler()) }()

	response, err := http.Post("http://"+listener.Addr().String()+"/softsign", "", bytes.NewBufferString("[1, -3]"))
	require.NoError(t, err)
	defer response.Body.Close()
	var got reply
	require.NoError(t, json.NewDecoder(response.Body).Decode(&got))
	assert.Equal(t, reply{"cpu", []float32{0.5, -0.75}}, got)

	stop()
	assert.NoError(t, <-served)
}
