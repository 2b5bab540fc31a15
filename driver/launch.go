package driver

import (
	"reflect"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/kernelarg"
)

// Launch queues a kernel. It copies the arguments and allocates nothing.
//
// An argument is [Memory], which the kernel gets as a pointer, or any value that
// holds no Go pointers, which it gets byte for byte. So a C int is an int32 and
// a C float is a float32, where Go's untyped constants would be int and float64.
// A struct must have C's layout: CUDA aligns a float2 field to 8 bytes and a
// float4 to 16, where Go aligns an array of float32 to 4, so add the padding.
//
// Arguments of the wrong number or size are an error. So is a signed integer
// where PTX declares a floating-point parameter, and the reverse. An unsigned
// integer may always carry raw bits. A cubin does not record types.
//
// Memory may be closed as soon as Launch returns.
func (s *Stream) Launch(k *Kernel, config LaunchConfig, args ...any) error {
	if k == nil || k.module == nil {
		return cudaerr.Wrap("launch", errNoKernel)
	}
	stream := s.core()
	if !stream.Usable() {
		return stream.Check(k.op)
	}
	l := k.spare.Swap(nil)
	if l == nil {
		l = launches.Get().(*launch)
	}
	err := l.prepare(stream.Device(), k, &config, args)
	if err == nil {
		done := false
		if k.isReadyFor(&config) {
			done, err = stream.TryLaunch(k.op, &l.Launch, l.uses)
		}
		if !done {
			err = s.launchGeneral(k, &config, l)
		} else if err != nil {
			err = k.explainLaunch(err, l.Block)
		}
	}
	clear(l.uses)
	if !k.spare.CompareAndSwap(nil, l) {
		launches.Put(l)
	}
	return cudaerr.Wrap(k.op, err)
}

// isReadyFor reports whether a launch needs only the one call to the driver.
func (k *Kernel) isReadyFor(config *LaunchConfig) bool {
	return k.launched.Load() && config.Grid.X != 0 && config.Cluster.X == 0 &&
		uint64(config.SharedMemory) <= uint64(k.sharedLimit.Load())
}

// launchGeneral queues any prepared launch: a kernel's first, one in a capture, or one
// that must first raise the kernel's limits.
func (s *Stream) launchGeneral(k *Kernel, config *LaunchConfig, l *launch) error {
	stream := s.core()
	if stream.Capturing() {
		if logged, err := s.logLaunch(k, config, l); logged || err != nil {
			return err
		}
	}
	work := func(t calls.Table, c cu.Context, h cu.Stream) error {
		if err := k.allow(t, c, config.SharedMemory, l.Cluster); err != nil || l.Grid[0] == 0 {
			return err
		}
		l.First = !k.launched.Load()
		err := t.LaunchKernel(c, &l.Launch, h)
		if l.First && err == nil && !stream.Capturing() {
			k.launched.Store(true)
		}
		l.First = false
		return k.explainLaunch(err, l.Block)
	}
	// A launch allocates memory if the kernel needs a larger stack than any before it.
	return stream.Device().RetryOutOfMemory(func() error { return stream.Enqueue(k.op, work, l.uses...) })
}

// launch is the scratch space of one call of Launch.
type launch struct {
	calls.Launch
	uses   []*core.Object
	buffer []byte               // what Args points into; starts on a 128-byte boundary
	layout *kernelarg.Signature // what Args was laid out for
}

// launches serves the calls that find their kernel's spare in use.
var launches = sync.Pool{New: func() any { return new(launch) }}

func (l *launch) prepare(d *core.Device, k *Kernel, config *LaunchConfig, args []any) (err error) {
	if !d.SameGPU(k.module.object.Device()) {
		return cudaerr.Invalid("the kernel was loaded on another GPU than the stream's")
	}
	if err := config.shape(&l.Launch, k.maxThreads); err != nil {
		return err
	}
	l.Function, l.Shared = k.handle, uint32(config.SharedMemory)

	signature := k.accepted.Load()
	if signature == nil || !signature.Matches(args) {
		if signature, err = k.accept(args); err != nil {
			return err
		}
	}
	if l.layout != signature {
		l.layOut(signature)
	}
	l.uses, err = signature.Encode(l.Args, args, d, append(l.uses[:0], &k.module.object))
	return err
}

// layOut gives each argument room, aligned as [calls.Launch] promises.
func (l *launch) layOut(signature *kernelarg.Signature) {
	const narrow, wide = 16, 128
	most := 0
	for _, t := range *signature {
		most += t.Size + wide
	}
	if most > len(l.buffer) {
		buffer := make([]byte, 2*most+wide)
		l.buffer = buffer[-reflect.ValueOf(buffer).Pointer()%wide:]
	}
	l.Args, l.layout = l.Args[:0], signature
	end := 0
	for _, t := range *signature {
		align := narrow
		if t.Size >= wide {
			align = wide
		}
		start := (end + align - 1) &^ (align - 1)
		end = start + t.Size
		l.Args = append(l.Args, l.buffer[start:end:end])
	}
}
