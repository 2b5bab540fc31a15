package main

import (
	_ "embed"
	"errors"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

//go:embed kernels.ptx
var kernelsPTX []byte

// gpus lists and opens the real GPUs, or simulated ones.
type gpus struct {
	list func() ([]driver.Info, error)
	open func(ordinal int) (*driver.Device, error)
}

func (j job) gpus() (gpus, error) {
	if !j.Simulate {
		return gpus{driver.Devices, driver.Open}, nil
	}
	const count = 2
	sim, err := cudatest.New(cudatest.Devices(count))
	list := func() ([]driver.Info, error) {
		infos := make([]driver.Info, count)
		for i := range infos {
			dev, err := sim.Open(i)
			if err != nil {
				return nil, err
			}
			infos[i], err = dev.Info()
			if err = errors.Join(err, dev.Close()); err != nil {
				return nil, err
			}
		}
		return infos, nil
	}
	return gpus{list, sim.Open}, err
}

// add does on the CPU what the kernel of that name does.
func add(x []uint32, a uint32) {
	for i := range x {
		x[i] += a + uint32(i)
	}
}

// session is an open GPU with a stream. Closing the device releases everything that was made on it.
type session struct {
	job
	gpus gpus
	dev  *driver.Device
	info driver.Info
	s    *driver.Stream
}

func (j job) session() (r *session, err error) {
	r = &session{job: j}
	if r.gpus, err = j.gpus(); err != nil {
		return nil, err
	}
	if r.dev, err = r.gpus.open(j.Ordinal); err != nil {
		return nil, err
	}
	if r.info, err = r.dev.Info(); err == nil {
		r.s, err = r.dev.NewStream()
	}
	if err != nil {
		return nil, errors.Join(err, r.dev.Close())
	}
	return r, nil
}

func (r *session) kernel(image []byte, name string) (*driver.Kernel, error) {
	mod, err := r.dev.LoadModule(image)
	if err != nil {
		return nil, err
	}
	return mod.Kernel(name)
}
