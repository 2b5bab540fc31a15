package triton_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc/triton"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/testutil"
)

func serverOf(t *testing.T, handler http.HandlerFunc) *triton.HTTPServer {
	web := httptest.NewServer(http.StripPrefix("/proxy", handler))
	t.Cleanup(web.Close)
	return testutil.Must(triton.NewHTTPServer(web.Client(), web.URL+"/proxy/"))(t)
}

func answering(t *testing.T, code int, body string) *triton.HTTPServer {
	return serverOf(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Regexp(t, "^/v2", r.URL.Path)
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body) // the client may stop reading
	})
}

func TestServerErrorsAreExplained(t *testing.T) {
	for _, c := range []struct {
		code          int
		message, want string
		is            error
	}{
		{501, "not allowed", "--allow-client-shm=true", nil},
		{403, "This API is restricted", "access header", nil},
		{400, "shared memory region 'r' already in manager", "end the name with *", triton.ErrNameTaken},
		{400, "failed to register shared memory region 'r': invalid args", "DeviceID", nil},
		{400, "GPUs not supported", "built without", nil},
		{404, "Unable to find cuda shared memory region: 'r'", "404 Not Found", triton.ErrNotFound},
		{400, "Unable to find cuda shared memory region: 'r'", "400 Bad Request", triton.ErrNotFound},
		{404, "'r' is registered as system shared memory, not CUDA shared memory", "system", triton.ErrNotFound},
		{404, "Not Found", "HTTP port", nil},
		{500, "failed to close CUDA IPC handle", "failed to close", nil},
	} {
		err := testutil.ErrOf(answering(t, c.code, `{"error":"`+c.message+`"}`).Status(t.Context(), "r"))
		var reply *triton.HTTPError
		require.ErrorAs(t, err, &reply)
		assert.Equal(t, triton.HTTPError{StatusCode: c.code, Message: c.message}, *reply)
		assert.ErrorContains(t, err, c.want)
		for _, sentinel := range []error{triton.ErrNotFound, triton.ErrNameTaken} {
			assert.Equal(t, errors.Is(sentinel, c.is), errors.Is(err, sentinel), c.message)
		}
	}
}

func TestRepliesAreBoundedAndChecked(t *testing.T) {
	endless := func(code int) *triton.HTTPServer {
		return serverOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(code)
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat("x", 1<<16))
			}
		})
	}
	assert.ErrorContains(t, testutil.ErrOf(endless(200).Regions(t.Context())), "longer than")
	assert.Less(t, len(endless(500).Check(t.Context()).Error()), 1200)

	assert.ErrorContains(t, testutil.ErrOf(answering(t, 200, "<html>").Regions(t.Context())), "not what Triton sends")
	for _, body := range []string{"[]", "null", `[{"name":"other"}]`} {
		assert.ErrorContains(t, testutil.ErrOf(answering(t, 200, body).Status(t.Context(), "r")), "does not describe")
	}
	assert.ErrorIs(t, answering(t, 200, `{"extensions":["system_shared_memory"]}`).Check(t.Context()), errors.ErrUnsupported)
}

func TestServerURLIsChecked(t *testing.T) {
	for _, url := range []string{"", "server.invalid:8000", "grpc://server.invalid", "http://", "http://server.invalid?", "http://u:secret@server.invalid/#x", "http://%"} {
		err := testutil.ErrOf(triton.NewHTTPServer(new(http.Client), url))
		assert.ErrorIs(t, err, driver.ErrInvalid, url)
		assert.NotContains(t, err.Error(), "secret")
	}
	assert.ErrorIs(t, testutil.ErrOf(triton.NewHTTPServer(nil, "http://server.invalid")), driver.ErrInvalid)
}
