package triton_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/alloc/triton"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// standIn is a server written from Triton's protocol. It opens the handles that
// it is given, and has one model, which doubles its first input.
type standIn struct {
	*triton.HTTPServer
	t      *testing.T
	url    string
	stream *driver.Stream

	mu        sync.Mutex
	regions   map[string]*openRegion
	requests  []request
	busy      busyBehaviour
	intercept func(w http.ResponseWriter, serve func(http.ResponseWriter)) // in place of serve
}

// busyBehaviour is what a server does when asked to unregister a region in use.
type busyBehaviour int

const (
	deferUnregister  busyBehaviour = iota // since 24.12
	loseUnregister                        // the same, if the last request ends at the wrong moment
	refuseUnregister                      // 24.09 to 24.11
)

type openRegion struct {
	triton.Status
	memory        alloc.Buffer[byte]
	users         int
	unregistering bool
}

type request struct {
	Method, URI string
	Body        map[string]any
}

func needSharing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the simulator shares memory only on Linux")
	}
}

func device(t *testing.T) *driver.Device {
	needSharing(t)
	return gputest.Device(t)
}

// setUp returns a client's device and a server. Without a GPU each has its own
// simulator, as two processes would.
func setUp(t *testing.T) (*driver.Device, *standIn) {
	dev := device(t)
	s := &standIn{t: t, stream: gputest.Stream(t, cudatest.Device(t)), regions: map[string]*openRegion{}}
	const region = "/v2/cudasharedmemory/region/{name}/"
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(string, []byte) (int, any){
		"GET /v2":                         s.metadata,
		"GET /v2/cudasharedmemory/status": s.list,
		"GET " + region + "status":        s.status,
		"POST " + region + "register":     s.register,
		"POST " + region + "unregister":   s.unregister,
		"POST /v2/models/double/infer":    s.infer,
	} {
		mux.HandleFunc(pattern, s.handler(handle))
	}
	web := httptest.NewServer(mux)
	t.Cleanup(s.restart)
	t.Cleanup(web.Close)
	s.url, s.HTTPServer = web.URL, testutil.Must(triton.NewHTTPServer(web.Client(), web.URL))(t)
	return dev, s
}

func (s *standIn) handler(handle func(name string, body []byte) (int, any)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen := request{Method: r.Method, URI: r.RequestURI}
		if len(body) > 0 {
			assert.NoError(s.t, json.Unmarshal(body, &seen.Body))
		}
		serve := func(w http.ResponseWriter) {
			s.mu.Lock()
			defer s.mu.Unlock()
			code, reply := handle(rawName(r), body)
			if message, ok := reply.(string); ok {
				reply = map[string]string{"error": message}
			}
			w.WriteHeader(code)
			if reply != nil {
				_ = json.NewEncoder(w).Encode(reply) // the client may have gone
			}
		}
		s.mu.Lock()
		s.requests = append(s.requests, seen)
		intercept := s.intercept
		s.mu.Unlock()
		if intercept != nil && r.Method == http.MethodPost {
			intercept(w, serve)
		} else {
			serve(w)
		}
	}
}

// rawName returns a request's region name as Triton takes it: not percent-decoded.
func rawName(r *http.Request) string {
	_, rest, _ := strings.Cut(r.RequestURI, "/region/")
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// onPost has fn answer each POST. Nil restores the usual answers.
func (s *standIn) onPost(fn func(w http.ResponseWriter, serve func(http.ResponseWriter))) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = fn
}

func (s *standIn) takeRequests() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.requests
	s.requests = nil
	return seen
}

func (s *standIn) metadata(string, []byte) (int, any) {
	return http.StatusOK, map[string]any{"name": "triton", "extensions": []string{"statistics", "cuda_shared_memory"}}
}

func (s *standIn) list(string, []byte) (int, any) {
	all := []triton.Status{}
	for _, r := range s.regions {
		all = append(all, r.Status)
	}
	return http.StatusOK, all
}

func (s *standIn) status(name string, _ []byte) (int, any) {
	if r := s.regions[name]; r != nil {
		return http.StatusOK, []map[string]any{{"name": name, "device_id": r.DeviceID, "byte_size": r.ByteSize}}
	}
	return http.StatusNotFound, fmt.Sprintf("Unable to find cuda shared memory region: '%s'", name)
}

func (s *standIn) register(name string, body []byte) (int, any) {
	var r struct {
		triton.Status
		Handle struct{ B64 []byte } `json:"raw_handle"`
	}
	switch {
	case json.Unmarshal(body, &r) != nil || len(r.Handle.B64) != 64:
		return http.StatusBadRequest, "'raw_handle' must be a valid base64 encoded cudaIpcMemHandle_t"
	case s.regions[name] != nil:
		return http.StatusBadRequest, fmt.Sprintf("shared memory region '%s' already in manager", name)
	}
	memory, err := alloc.Open[byte](s.stream.Device(), alloc.RawHandle([64]byte(r.Handle.B64)))
	if err != nil || r.ByteSize > uint64(memory.Size()) {
		assert.NoError(s.t, memory.Close())
		return http.StatusBadRequest, fmt.Sprintf("failed to register shared memory region '%s': invalid args", name)
	}
	r.Name = name
	s.regions[name] = &openRegion{Status: r.Status, memory: memory.Slice(0, int(r.ByteSize))}
	return http.StatusOK, nil
}

func (s *standIn) unregister(name string, _ []byte) (int, any) {
	switch r := s.regions[name]; {
	case r == nil, r.users > 0 && s.busy == loseUnregister:
	case r.users > 0 && s.busy == refuseUnregister:
		return http.StatusInternalServerError, fmt.Sprintf("Cannot unregister shared memory region '%s', it is currently in use", name)
	default:
		r.unregistering = true
		s.sweep(r)
	}
	return http.StatusOK, nil
}

func (s *standIn) sweep(r *openRegion) {
	if r.unregistering && r.users == 0 {
		assert.NoError(s.t, r.memory.Close())
		delete(s.regions, r.Name)
	}
}

// use stands for a request that goes on using a region until done is called.
func (s *standIn) use(name string) (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.regions[name]
	r.users++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		r.users--
		s.sweep(r)
	}
}

func (s *standIn) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.regions {
		s.unregister(name, nil)
	}
}

type inference struct {
	Inputs  []triton.Input  `json:"inputs"`
	Outputs []triton.Output `json:"outputs"`
}

func (s *standIn) infer(_ string, body []byte) (int, any) {
	var r inference
	if err := json.Unmarshal(body, &r); err != nil {
		return http.StatusBadRequest, err.Error()
	}
	var buffers [2]alloc.Buffer[float32]
	for i, p := range []triton.Parameters{r.Inputs[0].Parameters, r.Outputs[0].Parameters} {
		region := s.regions[p.Region]
		if region == nil {
			return http.StatusNotFound, fmt.Sprintf("Unable to find shared memory region: '%s'", p.Region)
		}
		var err error
		if buffers[i], err = alloc.View[float32](region.memory.Slice(int(p.Offset), int(p.Offset+p.ByteSize))); err != nil {
			return http.StatusBadRequest, "Invalid offset + byte size for shared memory region"
		}
	}
	ctx, x := context.Background(), make([]float32, buffers[0].Len())
	assert.NoError(s.t, async.Download(ctx, s.stream, x, buffers[0]))
	assert.NoError(s.t, async.Upload(ctx, s.stream, buffers[1].Slice(0, len(x)), scaled(x, 2)))
	assert.NoError(s.t, s.stream.Wait(ctx))
	return http.StatusOK, map[string]any{"outputs": []any{map[string]any{"name": r.Outputs[0].Name, "datatype": "FP32", "shape": r.Inputs[0].Shape}}}
}

func scaled(x []float32, a float32) []float32 {
	y := make([]float32, len(x))
	for i := range x {
		y[i] = a * x[i]
	}
	return y
}

// post sends an inference request, as a user's own client would.
func post(t *testing.T, url string, r inference) {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(url+"/v2/models/double/infer", "application/json", bytes.NewReader(testutil.Must(json.Marshal(r))(t)))
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode, string(testutil.Must(io.ReadAll(response.Body))(t)))
}
