package driver

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// Launch queues a kernel. It copies the arguments and allocates nothing.
//
// An argument is [Memory], which the kernel gets as a pointer, or any value that
// holds no Go pointers, which it gets byte for byte. So a C int is an int32 and
// a C float is a float32, where Go's untyped constants would be int and float64.
// From CUDA 12.4 on, arguments of the wrong number or size are an error. Older
// drivers cannot tell, and pass whatever they are given.
//
// Memory may be closed as soon as Launch returns.
func (s *Stream) Launch(k *Kernel, config LaunchConfig, args ...any) error {
	if k == nil || k.module == nil {
		return core.Wrap("launch", errNoKernel)
	}
	if err := s.core().Check(k.op); err != nil {
		return err
	}
	l := launches.Get().(*launch)
	defer l.recycle()
	if err := l.prepare(s.core().Device(), k, &config, args); err != nil {
		return core.Wrap(k.op, err)
	}
	return s.core().Enqueue(k.op, func(t calls.Table, c cu.Context, h cu.Stream) error {
		if err := k.allowShared(t, c, config.SharedMemory); err != nil {
			return err
		}
		if l.Cluster[0] != 0 {
			if err := k.allowCluster(t, c, l.Cluster); err != nil {
				return err
			}
		}
		if l.Grid[0] == 0 {
			return nil
		}
		l.Function, l.Shared = k.handle, uint32(config.SharedMemory)
		return t.LaunchKernel(c, &l.Launch, h)
	}, l.uses...)
}

// launch is the scratch space of one call of Launch.
type launch struct {
	calls.Launch
	uses []*core.Object
	room []byte // for the arguments; starts on a 128-byte boundary
	used int
}

var launches = sync.Pool{New: func() any { return new(launch) }}

func (l *launch) recycle() {
	clear(l.uses)
	l.uses, l.Args, l.used = l.uses[:0], l.Args[:0], 0
	launches.Put(l)
}

func (l *launch) prepare(d *core.Device, k *Kernel, config *LaunchConfig, args []any) error {
	if !d.SameGPU(k.module.object.Device()) {
		return core.Invalid("the kernel was loaded on another GPU than the stream's")
	}
	if err := config.shape(&l.Launch, k.maxThreads); err != nil {
		return err
	}
	if k.params != nil && len(args) != len(k.params) {
		return core.Invalid("%d arguments for a kernel that takes %d, of sizes %v", len(args), len(k.params), k.params)
	}
	l.uses = append(l.uses, &k.module.object)
	for i, arg := range args {
		if err := l.add(d, k, arg); err != nil {
			return fmt.Errorf("argument %d: %w", i+1, err)
		}
	}
	return nil
}

func (l *launch) add(d *core.Device, k *Kernel, arg any) error {
	t, err := k.argType(len(l.Args), arg)
	if err != nil {
		return err
	}
	dst := l.reserve(t.Size)
	l.Args = append(l.Args, dst)
	span := t.Encode(dst, arg)
	if !t.IsMemory() {
		return nil
	}
	if err := span.CheckReach(d); err != nil {
		return err
	}
	l.uses = append(l.uses, span.Object())
	return nil
}

// argType classifies an argument and checks it against parameter i.
func (k *Kernel) argType(i int, arg any) (*core.ArgType, error) {
	if k.params == nil {
		return core.ArgTypeOf(arg)
	}
	if t := k.passed[i].Load(); t != nil && t.Type == reflect.TypeOf(arg) {
		return t, nil
	}
	t, err := core.ArgTypeOf(arg)
	if err != nil {
		return nil, err
	}
	if t.Size != k.params[i] {
		return nil, wrongSize(t, k.params[i])
	}
	k.passed[i].Store(t)
	return t, nil
}

// reserve returns room for an argument, aligned as [calls.Launch] promises.
func (l *launch) reserve(size int) []byte {
	const wide = 128
	align := 16
	if size >= wide {
		align = wide
	}
	start := (l.used + align - 1) &^ (align - 1)
	if start+size > len(l.room) {
		// Earlier arguments stay in the old room until the launch is over.
		room := make([]byte, 2*(len(l.room)+size)+4*wide)
		l.room, start = room[-reflect.ValueOf(room).Pointer()%wide:], 0
	}
	l.used = start + size
	return l.room[start:l.used:l.used]
}

func wrongSize(t *core.ArgType, want int) error {
	hint := ""
	switch kind := t.Type.Kind(); {
	case (kind == reflect.Int || kind == reflect.Uint) && want < t.Size:
		hint = fmt.Sprintf("; a C int is a Go int32, so convert it to %v%d", kind, 8*want)
	case kind == reflect.Float64 && want == 4:
		hint = "; a C float is a Go float32, so convert it"
	case kind == reflect.Struct && !t.IsMemory():
		hint = "; check the struct's fields and padding against the kernel's"
	}
	return core.Invalid("a Go %v is passed as %d bytes, but the kernel takes %d%s", t.Type, t.Size, want, hint)
}
