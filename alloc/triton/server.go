package triton

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Server is Triton's API for CUDA shared memory. [HTTPServer] implements it.
// Over gRPC, each method is the one call CudaSharedMemoryRegister, -Unregister
// or -Status.
//
// Programs register through a [Region], which keeps track of who has its memory.
type Server interface {
	// Register has the server open a region. If the name is in use, the error
	// matches [ErrNameTaken].
	Register(ctx context.Context, r Registration) error

	// Unregister has the server close a region once the requests that use it have
	// ended, and does not wait for that. An unknown name is no error. Keep the
	// server's message in the error, so that "currently in use" is recognised.
	Unregister(ctx context.Context, name string) error

	// Status describes a region. If there is none, the error matches [ErrNotFound].
	Status(ctx context.Context, name string) (Status, error)
}

// Registration has the fields of gRPC's CudaSharedMemoryRegisterRequest.
type Registration struct {
	Name      string
	RawHandle []byte // the 64 bytes of a cudaIpcMemHandle_t, not base64
	DeviceID  int64  // in the server's numbering
	ByteSize  uint64
}

// Status is what a server says of a registered region.
type Status struct {
	Name     string `json:"name"`
	DeviceID uint64 `json:"device_id"`
	ByteSize uint64 `json:"byte_size"`
}

// What errors match, with errors.Is, besides those of package driver.
var (
	// ErrNotFound means that the server has no CUDA region of that name. In gRPC it is NOT_FOUND.
	ErrNotFound = errors.New("the server has no such region")

	// ErrNameTaken means that the server has another region of that name. In gRPC it is ALREADY_EXISTS.
	ErrNameTaken = errors.New("the server already has a region of that name")

	// ErrRegistered means that a region was not closed, because the server may have it open.
	ErrRegistered = errors.New("the server may still use the region; call Unregister first")
)

// HTTPError is a reply other than 200 OK. Its text adds the likely cause where
// that is known.
type HTTPError struct {
	StatusCode int
	Message    string // the server's own words, cut short if they are long
}

func (e *HTTPError) Error() string {
	text := fmt.Sprintf("the server answered %d %s", e.StatusCode, http.StatusText(e.StatusCode))
	if e.Message != "" {
		text += fmt.Sprintf(": %q", e.Message)
	}
	if advice := e.advice(); advice != "" {
		text += ". " + advice
	}
	return text
}

// Is matches [ErrNotFound] and [ErrNameTaken]. The status is not enough to tell:
// a proxy answers 404 too, and that says nothing of a region.
func (e *HTTPError) Is(target error) bool {
	switch target {
	case ErrNotFound:
		return (e.StatusCode == http.StatusNotFound || e.StatusCode == http.StatusBadRequest) &&
			e.contains("shared memory") && (e.contains("unable to find") || e.contains("not cuda"))
	case ErrNameTaken:
		return e.StatusCode == http.StatusBadRequest && e.contains("already in manager")
	}
	return false
}

func (e *HTTPError) contains(words string) bool {
	return strings.Contains(strings.ToLower(e.Message), words)
}

// refused reports whether the request surely had no effect. A gateway's errors
// leave that open.
func (e *HTTPError) refused() bool {
	return e.StatusCode >= 400 && e.StatusCode < 500 || e.StatusCode == http.StatusNotImplemented
}

func (e *HTTPError) advice() string {
	switch {
	case e.StatusCode == http.StatusNotImplemented:
		return "Start the server with --allow-client-shm=true."
	case e.StatusCode == http.StatusForbidden:
		return "The server restricts this API: have the http.Client's Transport add its access header."
	case e.Is(ErrNameTaken):
		return nameAdvice
	case e.contains("gpus not supported"):
		return "The server was built without GPU support."
	case e.contains("invalid args"):
		return "The server could not open the handle. It must run on this machine, see this GPU under the " +
			"ordinal given with DeviceID, and in a container share this process's IPC and PID namespaces."
	case e.StatusCode == http.StatusNotFound && !e.Is(ErrNotFound):
		return "The URL does not seem to be that of a Triton server's HTTP port."
	}
	return ""
}

const nameAdvice = "A client that crashed leaves its names taken: end the name with * to make it unique."
