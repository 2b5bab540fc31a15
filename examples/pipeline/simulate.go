package main

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func simulate() (*driver.Device, error) {
	sim, err := cudatest.New()
	if err != nil {
		return nil, err
	}
	return sim.Open(0)
}
