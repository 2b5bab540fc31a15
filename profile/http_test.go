package profile_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	pprof "github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestServingProfiles(t *testing.T) {
	r := newRig(t, gputest.Device(t))
	mux := http.NewServeMux()
	mux.Handle("/debug/gpu/", r.Profiler)
	server := httptest.NewUnstartedServer(mux)
	server.Config.WriteTimeout = 100 * time.Millisecond // shorter than a recording
	server.Start()
	defer server.Close()
	get := func(path string) []byte {
		response, err := server.Client().Get(server.URL + "/debug/gpu/" + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body := testutil.Must(io.ReadAll(response.Body))(t)
		require.Equal(t, http.StatusOK, response.StatusCode, "%s", body)
		return body
	}

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	defer func() { stop(); <-stopped }()
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			assert.NoError(t, idleStep(r))
			time.Sleep(time.Millisecond)
		}
	}()
	assert.Positive(t, byFrame(t, testutil.Must(pprof.ParseData(get("time?seconds=0.3")))(t), "operations", 1)["idleStep"])
	var tl timeline
	require.NoError(t, json.Unmarshal(get("timeline?seconds=0.3"), &tl))
	assert.Len(t, tl.tracks("stream"), 1)
}

func TestRequests(t *testing.T) {
	r := newRig(t, gputest.Device(t))
	defer testutil.Must(fromCache(r))(t).Close()
	serve := func(ctx context.Context, method, target string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		r.ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, target, nil))
		return w
	}
	get := func(target string) *httptest.ResponseRecorder { return serve(t.Context(), http.MethodGet, target) }

	assert.EqualValues(t, 3*mib, byFrame(t, testutil.Must(pprof.Parse(get("/x/memory").Body))(t), "inuse_space", 0)["fromCache"])
	assert.Contains(t, get("/x/").Body.String(), "timeline?seconds=5")
	assert.Equal(t, http.StatusNotFound, get("/x/heap").Code)
	assert.Equal(t, http.StatusMethodNotAllowed, serve(t.Context(), http.MethodPost, "/time").Code)
	for _, seconds := range []string{"0", "-1", "61", "NaN", "soon"} {
		assert.Equal(t, http.StatusBadRequest, get("/time?seconds="+seconds).Code, seconds)
	}
	r.record(func() { assert.Equal(t, http.StatusConflict, get("/time").Code) })

	serve(gputest.Soon(t), http.MethodGet, "/time?seconds=60")
	r.record(func() {}) // a client that leaves ends its recording

	require.NoError(t, r.Close())
	assert.Equal(t, http.StatusInternalServerError, get("/memory").Code)
	_, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, "/debug/gpu/memory", nil))
	assert.Empty(t, pattern)
}
