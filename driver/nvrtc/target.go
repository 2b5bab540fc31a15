package nvrtc

import (
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/version"
)

// Versions are as in package version, and architectures are 10*major + minor.
type (
	compiler struct {
		version int
		archs   []int
	}
	gpu struct {
		driver, arch int
		simulated    bool
	}
)

func describeGPU(dev *core.Device) (g gpu, err error) {
	err = dev.Call(opCompile, func(t calls.Table, _ cu.Context) error {
		major, err := t.DeviceGetAttribute(dev.GPU(), cu.DeviceAttributeComputeCapabilityMajor)
		if err != nil {
			return err
		}
		minor, err := t.DeviceGetAttribute(dev.GPU(), cu.DeviceAttributeComputeCapabilityMinor)
		g = gpu{t.DriverVersion(), 10*major + minor, t.Simulated()}
		return err
	})
	return g, err
}

// chooseTarget returns the best target whose output the GPU's driver can load.
func chooseTarget(c compiler, g gpu) (string, error) {
	if version.Major(c.version) > version.Major(g.driver) {
		return "", cudaerr.Unsupported("a CUDA %s driver cannot load what NVRTC %s makes; update the driver or install NVRTC %d",
			version.String(g.driver), version.String(c.version), version.Major(g.driver))
	}
	known := slices.DeleteFunc(slices.Clone(c.archs), func(a int) bool { return a > g.arch })
	if len(known) == 0 {
		return "", cudaerr.Unsupported("NVRTC %s no longer compiles for sm_%d; install an older one", version.String(c.version), g.arch)
	}
	exact := "sm"
	if g.simulated && c.version <= g.driver {
		exact = "compute" // the simulator runs PTX, and no machine code
	}
	switch best := slices.Max(known); {
	case best == g.arch && best >= 90:
		return fmt.Sprintf("%s_%da", exact, best), nil
	case best == g.arch:
		return fmt.Sprintf("%s_%d", exact, best), nil
	case c.version <= g.driver:
		return fmt.Sprintf("compute_%d", best), nil
	case best/10 == g.arch/10:
		// A cubin also runs on the later GPUs of its major architecture.
		return fmt.Sprintf("sm_%d", best), nil
	}
	return "", cudaerr.Unsupported("NVRTC %s does not know sm_%d, and its PTX is too new for a CUDA %s driver; update the driver",
		version.String(c.version), g.arch, version.String(g.driver))
}
