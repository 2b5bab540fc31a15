package sim

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// AnyCall stands for every driver function in [Sim.Fail] and [Sim.Calls].
const AnyCall = ""

// callAliases maps driver functions to the name they are counted under, which is
// "cu" and the table's method, wherever the two differ.
var callAliases = map[string]string{
	"cuDeviceGetUuid":             "cuDeviceGetUUID",
	"cuDeviceGetPCIBusId":         "cuDeviceGetPCIBusID",
	"cuStreamCreateWithPriority":  "cuStreamCreate",
	"cuPageable":                  "cuPointerGetAttributes",
	"cuGraphInstantiateWithFlags": "cuGraphInstantiate",
	"cuMemsetD8Async":             "cuMemsetAsync",
	"cuMemsetD16Async":            "cuMemsetAsync",
	"cuMemsetD32Async":            "cuMemsetAsync",
	"cuMemPoolGetAttribute":       "cuMemPoolUsage",
	"cuModuleLoadDataEx":          "cuModuleLoadData",
	"cuLaunchKernelEx":            "cuLaunchKernel",
}

func canonical(call string) (string, error) {
	if name, ok := callAliases[call]; ok {
		return name, nil
	}
	if slices.Contains([]string{AnyCall, planCall, productCall, joinCall, groupCall}, call) {
		return call, nil
	}
	table := reflect.TypeFor[calls.Table]()
	for i := range table.NumMethod() {
		if m := table.Method(i); call == "cu"+m.Name && m.Name != "Simulated" && m.Name != "DriverVersion" && m.Name != "BatchesWork" {
			return call, nil
		}
	}
	return "", fmt.Errorf("no driver function %q: want a name such as cuMemAlloc, with no version suffix", call)
}

// Failure is an error waiting to be injected.
type Failure struct {
	sim  *Sim
	call string
	nth  int
	code cu.Result

	seen int
	hit  string
}

// Fail makes the nth call from now to the named driver function, counting from
// 1, return code and do nothing. If nth is 0, every such call fails.
func (s *Sim) Fail(call string, nth int, code cu.Result) (*Failure, error) {
	call, err := canonical(call)
	switch {
	case err != nil:
		return nil, err
	case nth < 0:
		return nil, fmt.Errorf("cannot fail call number %d", nth)
	case code == cu.Success:
		return nil, errors.New("cannot fail with success")
	}
	f := &Failure{sim: s, call: call, nth: nth, code: code}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, f)
	return f, nil
}

// Stop removes the failure. It returns the function that it last made fail, or
// "" if it made none fail.
func (f *Failure) Stop() string {
	s := f.sim
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = slices.DeleteFunc(s.failures, func(g *Failure) bool { return g == f })
	return f.hit
}

// StopFailures removes every failure, and reports whether any call was ever made to fail.
func (s *Sim) StopFailures() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = nil
	return s.anyInjected
}

func (s *Sim) injected(call string) error {
	var err error
	for _, f := range s.failures {
		if f.call != AnyCall && f.call != call {
			continue
		}
		f.seen++
		if err == nil && (f.nth == 0 || f.nth == f.seen) {
			f.hit, err = call, explain(f.code, "injected into %s", call)
			s.anyInjected = true
		}
	}
	return err
}

// Intercept has fn run at the start of every driver call, on the caller's goroutine
// and with no lock held, so it may block or call the driver. Nil removes it.
func (s *Sim) Intercept(fn func(call string)) { s.intercept.Store(&fn) }

// Calls returns how often the named driver function has been called, failures
// included, or -1 if there is no such function.
func (s *Sim) Calls(call string) int {
	call, err := canonical(call)
	if err != nil {
		return -1
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if call != AnyCall {
		return s.counts[call]
	}
	total := 0
	for _, n := range s.counts {
		total += n
	}
	return total
}

// Fault breaks a device's context at once, as a faulting kernel would: queued
// work is dropped, and calls in the context, or for a new one, return code from then on.
func (s *Sim) Fault(ordinal int, code cu.Result) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case ordinal < 0 || ordinal >= len(s.devices) || s.devices[ordinal].primary == nil:
		return fmt.Errorf("device %d is not open", ordinal)
	case code == cu.Success:
		return errors.New("cannot fault with success")
	}
	s.devices[ordinal].primary.fail(explain(code, "injected fault"))
	return nil
}
