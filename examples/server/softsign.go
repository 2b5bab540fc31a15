package main

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/kernel"
)

//go:generate go tool cudagen

// softsign is the service's one computation. launchSoftsign runs it on the GPU,
// and runSoftsign on the CPU.
//
//cuda:kernel
func softsign(t kernel.Thread, x []float32) {
	if i := t.Index(); i < len(x) {
		x[i] /= 1 + kernel.Abs(x[i])
	}
}

// threadsFor gives each element a thread.
func threadsFor(x []float32) driver.LaunchConfig { return driver.Cover(len(x), 256) }
