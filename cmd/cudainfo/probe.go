package main

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/diagnose"
	"github.com/purecuda/purecuda/internal/loader"
)

// findings is what a probe has learned.
type findings struct {
	diagnose.Evidence
	Devices    []device // those that -device selects
	Candidates []string // a short description of every GPU
	Started    bool     // the driver has been probed, and only the optional libraries remain
}

func (j job) probe(f *findings, begin progressFunc) error {
	g, err := j.gpus()
	if err != nil {
		return err
	}
	f.Confined = j.Confined
	system := diagnose.SystemAt(j.Root)
	load := func(entry *catalog.Library) diagnose.Library {
		begin("loading " + entry.Title)
		info, err := loader.For(entry).Load()
		return diagnose.Describe(entry, info, err)
	}
	if !j.Simulate {
		begin("reading /proc, /sys and /dev")
		f.Machine = system.Inspect()
		f.Driver = load(catalog.Driver)
	}
	if j.Simulate || f.Driver.Loaded() {
		begin("starting the driver (cuInit)")
		infos, err := g.list()
		f.noteFailure(infos, err)
		if !j.Simulate {
			begin("reading /proc, /sys and /dev again")
			f.inspectAgain(system)
		}
		j.describeAll(f, g, infos, begin)
	}
	f.Started = true
	if j.Simulate {
		return nil
	}
	for _, entry := range catalog.All {
		if entry != catalog.Driver {
			f.Optional = append(f.Optional, load(entry))
		}
	}
	if f.Find(catalog.NVML).Loaded() && len(f.Devices) > 0 {
		begin("asking NVML")
		if err := readStates(f.Devices); err != nil {
			f.NVMLFailure = err.Error()
		}
	}
	return nil
}

// noteFailure records why there are no GPUs, if there are none.
func (f *findings) noteFailure(infos []driver.Info, err error) {
	if err == nil && len(infos) == 0 {
		err = cu.ErrorNoDevice
	}
	if err != nil {
		f.Failure = err.Error()
		errors.As(err, &f.Code)
	}
}

// inspectAgain reads the machine's state after cuInit, which can load modules and create nodes.
func (f *findings) inspectAgain(system diagnose.System) {
	after := system.Inspect()
	if f.Code == cu.ErrorSystemNotReady {
		system.InspectFabric(&after)
	}
	f.Machine = after
}

func (j job) describeAll(f *findings, g gpus, infos []driver.Info, begin progressFunc) {
	for _, info := range infos {
		f.Candidates = append(f.Candidates, fmt.Sprintf("GPU %d is %v at %s", info.Ordinal, info.UUID, info.PCIAddress))
		if j.Device != "" && !info.Matches(j.Device) {
			continue
		}
		begin(fmt.Sprintf("describing GPU %d", info.Ordinal))
		f.Devices = append(f.Devices, describe(info, infos))
		if j.Memory {
			begin(fmt.Sprintf("opening GPU %d", info.Ordinal))
			d := &f.Devices[len(f.Devices)-1]
			if free, err := freeMemory(g, info.Ordinal); err != nil {
				d.Error = err.Error()
			} else {
				d.FreeMemory = &free
			}
		}
	}
}

func freeMemory(g gpus, ordinal int) (int64, error) {
	dev, err := g.open(ordinal)
	if err != nil {
		return 0, err
	}
	free, _, err := dev.MemoryInfo()
	return free, errors.Join(err, dev.Close())
}
