package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver/cu"
)

func (r *session) checkShareByHandle(ctx context.Context) error {
	return r.shareWithChild(ctx, alloc.ShareByHandle(), func(buf buffer) (alloc.Handle, []*os.File, error) {
		h, err := buf.Export()
		return h, nil, err
	})
}

func (r *session) checkShareByFile(ctx context.Context) error {
	if runtime.GOOS == "windows" {
		return skipped("cudainfo cannot pass a file to a child on Windows")
	}
	return r.shareWithChild(ctx, alloc.ShareByFile(), func(buf buffer) (alloc.Handle, []*os.File, error) {
		h, file, err := buf.ExportFile()
		return h, []*os.File{file}, err
	})
}

// shareWithChild shares a buffer with a child process, which inverts every bit, and verifies the result.
func (r *session) shareWithChild(ctx context.Context, how alloc.Option, export func(buffer) (alloc.Handle, []*os.File, error)) error {
	if _, err := os.Executable(); err != nil { // as in a root without /proc
		return skipped("cudainfo cannot start a child process here: " + err.Error())
	}
	if mode, err := r.info.Attribute(cu.DeviceAttributeComputeMode); err == nil && mode == cu.ComputeModeExclusiveProcess {
		return skipped("the GPU's compute mode admits one process")
	}
	buf, err := alloc.New[uint32](r.dev, alloc.DeviceMemory, words, how)
	if err != nil {
		return err
	}
	defer buf.Close()
	want := random(words)
	if err := async.Upload(ctx, async.Blocking(r.s), buf, want); err != nil {
		return err
	}
	h, files, err := export(buf)
	if err != nil {
		return err
	}
	j := r.job
	j.Kind, j.Handle, j.ByFile = shareJob, &h, len(files) > 0
	_, err = supervise[struct{}](j, func(string) {}, files...)
	for _, file := range files {
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("in the child process: %w", err)
	}
	return r.verify(ctx, buf, invert(want))
}

func invert(x []uint32) []uint32 {
	for i := range x {
		x[i] = ^x[i]
	}
	return x
}

// share is the child's side of shareWithChild.
func (j job) share(*struct{}, progressFunc) error {
	ctx := context.Background()
	r, err := j.session()
	if err != nil {
		return err
	}
	defer r.dev.Close()
	var buf buffer
	if j.ByFile {
		buf, err = alloc.OpenFile[uint32](r.dev, *j.Handle, os.NewFile(3, "shared memory"))
	} else {
		buf, err = alloc.Open[uint32](r.dev, *j.Handle)
	}
	if err != nil {
		return err
	}
	x := make([]uint32, buf.Len())
	return runSteps(
		func() error { return async.Download(ctx, r.s, x, buf) },
		func() error { return async.Upload(ctx, async.Blocking(r.s), buf, invert(x)) },
		buf.Close,
	)
}
