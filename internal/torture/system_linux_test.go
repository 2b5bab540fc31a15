package torture

import (
	"context"
	"net"
	"os"
	"syscall"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
)

// entries counts this process's descriptors ("fd") or threads ("task").
func entries(what string) int { return len(must(os.ReadDir("/proc/self/" + what))) }

var sharedSources = []source{
	dedicated(" to share by handle", alloc.DeviceMemory, alloc.ShareByHandle()),
	dedicated(" to share by file", alloc.DeviceMemory, alloc.ShareByFile()),
	dedicated(" to share by file", alloc.PinnedMemory, alloc.ShareByFile()),
}

// shared returns a buffer that can be shared, and the data that is on its way there.
func (r *rig) shared(name string, how alloc.Option) (buffer, []float32) {
	b, x := own(r, name, must(alloc.New[float32](r.dev, alloc.DeviceMemory, few, how))), r.data()[:few]
	ensure(async.Upload(background, r.s, b, x))
	return b, x
}

func (r *rig) socketPair() (ends [2]*net.UnixConn) {
	for i, fd := range must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)) {
		file := os.NewFile(uintptr(fd), "socket")
		ends[i] = own(r, lent, must(net.FileConn(file))).(*net.UnixConn)
		ensure(file.Close())
	}
	return ends
}

var sharingOperations = []operation{
	{"Device.NewEvent with Interprocess", slow, func(r *rig) trial {
		return r.newEvent(func() (*driver.Event, error) { return r.dev.NewEvent(driver.Interprocess()) })
	}},
	{"Event.Export and Device.OpenEvent", slow, func(r *rig) trial {
		e := own(r, lent, must(r.dev.NewEvent(driver.Interprocess())))
		return r.newEvent(func() (*driver.Event, error) {
			h, err := e.Export()
			if err != nil {
				return nil, err
			}
			return r.dev.OpenEvent(h)
		})
	}},
	{"Buffer.Export and Open", slow, func(r *rig) trial {
		b, x := r.shared(lent, alloc.ShareByHandle())
		return r.newBuffer(x, func(context.Context) (buffer, error) {
			h, err := b.Export()
			if err != nil {
				return buffer{}, err
			}
			return alloc.Open[float32](r.dev, h)
		})
	}},
	{"Buffer.ExportFile and OpenFile", slow, func(r *rig) trial {
		b, x := r.shared("exported buffer", alloc.ShareByFile())
		return r.newBuffer(x, func(context.Context) (buffer, error) {
			h, file, err := b.ExportFile()
			if err != nil {
				return buffer{}, err
			}
			defer file.Close()
			return alloc.OpenFile[float32](r.dev, h, file)
		})
	}},
	{"Send and Receive", slow, func(r *rig) trial {
		b, x := r.shared("exported buffer", alloc.ShareByFile())
		ends := r.socketPair()
		return r.newBuffer(x, func(ctx context.Context) (buffer, error) {
			if err := alloc.Send(ctx, ends[0], b); err != nil {
				return buffer{}, err
			}
			return alloc.Receive[float32](ctx, ends[1], r.dev)
		})
	}},
}
