package triton

import (
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
)

// Region is named GPU memory that one server can open. It is safe from any goroutine.
type Region struct {
	name     string
	deviceID int
	server   Server
	memory   alloc.Buffer[byte] // never handed out, so only Close can free it
	handle   alloc.Handle

	serverLock chan struct{} // a mutex that can be waited for under a context; held during calls to the server

	mu      sync.Mutex
	state   state
	closed  bool
	used    int // bytes given to tensors
	tensors []alloc.Buffer[byte]
}

// Option is an option of [NewRegion].
type Option func(*options)

type options struct{ deviceID *int }

// DeviceID gives the ordinal under which the server sees the GPU. The default is
// this process's, which is wrong if CUDA_VISIBLE_DEVICES or a container numbers
// the server's GPUs differently.
func DeviceID(ordinal int) Option { return func(o *options) { o.deviceID = &ordinal } }

// NewRegion allocates size zeroed bytes for server, and does not register them
// yet. The caller closes the region, before closing dev.
//
// All of a server's clients share one set of names. A * at the end of name is
// replaced by random letters, which makes it unique. Over HTTP, a name may have
// only characters that need no escaping in a URL's path: ASCII letters, digits
// and -._~!$&'()*+,;=:@[].
//
// A program that will send [Region.Registration] by itself may pass a nil
// server. Unregistering before Close is then up to that program.
func NewRegion(dev *driver.Device, server Server, name string, size int, opts ...Option) (*Region, error) {
	r, err := newRegion(dev, server, name, size, funcopt.Apply(opts))
	return r, cudaerr.Wrap("create region", err)
}

func newRegion(dev *driver.Device, server Server, name string, size int, o options) (*Region, error) {
	if prefix, ok := strings.CutSuffix(name, "*"); ok {
		name = prefix + rand.Text()
	}
	check := checkName
	if _, overHTTP := server.(*HTTPServer); overHTTP {
		check = checkHTTPName
	}
	switch err := check(name); {
	case err != nil:
		return nil, err
	case size <= 0:
		return nil, cudaerr.Invalid("the size %d is not positive", size)
	case o.deviceID != nil && *o.deviceID < 0:
		return nil, cudaerr.Invalid("the device ID %d is negative", *o.deviceID)
	}
	memory, err := alloc.New[byte](dev, alloc.DeviceMemory, size, alloc.ShareByHandle())
	if err != nil {
		return nil, err
	}
	r := &Region{name: name, deviceID: bridge.CoreDevice(dev).Ordinal(), server: server, memory: memory, serverLock: make(chan struct{}, 1)}
	if o.deviceID != nil {
		r.deviceID = *o.deviceID
	}
	if r.handle, err = memory.Export(); err != nil {
		return nil, errors.Join(err, memory.Close())
	}
	return r, nil
}

// maxName keeps a server's error message, which quotes the name, within maxMessage.
const maxName = 255

func checkName(name string) error {
	switch {
	case name == "" || len(name) > maxName:
		return cudaerr.Invalid("a region's name has 1 to %d bytes, not %d", maxName, len(name))
	case name == "." || name == ".." || strings.Contains(name, "/"):
		return cudaerr.Invalid("the region name %q cannot be one part of a URL's path", name)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return cudaerr.Invalid("the region name %q is not printable UTF-8", name)
	}
	return nil
}

var errNoRegion = cudaerr.Invalid("the region is nil or did not come from NewRegion")

func (r *Region) valid() bool { return r != nil && r.serverLock != nil }

// Name returns the name under which the server knows the region.
func (r *Region) Name() string { return r.Registration().Name }

// Size returns the length in bytes.
func (r *Region) Size() int { return int(r.Registration().ByteSize) }

// Addr returns the address of the first byte, as kernels in this process see it.
func (r *Region) Addr() cu.DevicePtr {
	if !r.valid() {
		return 0
	}
	return r.memory.Addr()
}

// Registration returns what a server needs to open the region.
func (r *Region) Registration() Registration {
	if !r.valid() {
		return Registration{}
	}
	raw := r.handle.Raw()
	return Registration{r.name, raw[:], int64(r.deviceID), uint64(r.memory.Size())}
}

// Close frees the region and its tensors, once the work queued on them has
// finished. While the server may have the region open, it frees nothing and
// returns an error that matches [ErrRegistered].
func (r *Region) Close() error {
	const op = "close region"
	if !r.valid() {
		return cudaerr.Wrap(op, errNoRegion)
	}
	r.mu.Lock()
	if r.state != unregistered {
		r.mu.Unlock()
		return cudaerr.Wrap(op, ErrRegistered)
	}
	r.closed = true
	tensors := r.tensors
	r.tensors = nil
	r.mu.Unlock()

	errs := []error{r.memory.Close()} // each tensor holds a reference of its own
	for _, t := range tensors {
		errs = append(errs, t.Close())
	}
	return cudaerr.Wrap(op, errors.Join(errs...))
}

// checkOpen returns an error if the region or its device is closed. r.mu is held.
func (r *Region) checkOpen() error {
	if r.closed || r.memory.Err() != nil {
		return cudaerr.Explain(cudaerr.ErrClosed, "the region %q", r.name)
	}
	return nil
}
