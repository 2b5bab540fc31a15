package main

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	serveIfChild()
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil { // or each child takes a second
		panic(err)
	}
	os.Exit(m.Run())
}

type output struct {
	status   int
	out, err string
}

// runAt runs the program with /proc, /sys and /dev below root.
func runAt(root string, args ...string) output {
	var out, err strings.Builder
	status := tool{out: console{Writer: &out}, err: console{Writer: &err}, root: root}.run(args)
	return output{status, out.String(), err.String()}
}

func run(args ...string) output { return runAt("/", args...) }

// decode reads the document that the program printed, whose verdict must be its status.
func decode[D document](t *testing.T, o output) (doc D) {
	t.Helper()
	require.Empty(t, o.err)
	require.NotContains(t, o.out, ": null")
	decoder := json.NewDecoder(strings.NewReader(o.out))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&doc), o.out)
	require.Equal(t, map[bool]int{true: 0, false: 1}[doc.ok()], o.status, o.out)
	return doc
}

func ids(list problems) string {
	var all []string
	for _, p := range list {
		all = append(all, p.ID)
	}
	return strings.Join(all, " ")
}

func TestWrongUsage(t *testing.T) {
	for _, args := range [][]string{
		{"chek"}, {""}, {"-nope"}, {"check", "-nope"}, {"check", "bench"}, {"-device"}, {"-device="}, {"-json=maybe"},
		{"-timeout", "0s"}, {"-timeout", "soon"}, {"explain"}, {"explain", "1", "2"}, {"explain", "12345"},
		{"explain", "-1"}, {"explain", ""}, {"-json", "explain", "cudaError"},
	} {
		o := run(args...)
		assert.Equal(t, 2, o.status, "%q", args)
		assert.Empty(t, o.out, "%q", args)
		assert.Regexp(t, `^cudainfo: .+\nRun cudainfo -h for usage.\n$`, o.err, "%q", args)
	}
}

func TestHelpAndVersion(t *testing.T) {
	for _, args := range [][]string{{"-h"}, {"--help"}, {"help"}, {"bench", "-h"}, {"explain", "-h"}} {
		assert.Equal(t, output{0, usage, ""}, run(args...))
	}
	assert.Regexp(t, `^cudainfo \S+ go1\S+ \w+/\w+\n$`, run("check", "-version").out)
	assert.Equal(t, "cudainfo.version", decode[versionInfo](t, run("-version", "-json")).Format)
}

func TestFlagsGoAnywhere(t *testing.T) {
	want := run("-json", "explain", "803")
	assert.Equal(t, want, run("explain", "--json", "803"))
	assert.Equal(t, want, run("explain", "803", "-json"))
}

func TestExplain(t *testing.T) {
	for query, code := range map[string]int{
		"0": 0, "803": 803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": 803, "cudaErrorNoDevice": 100, "no_device": 100,
		"cu.ErrorOutOfMemory": 2, "cudart.ErrorMemoryAllocation": 2, "35": 35, "CUDA_SUCCESS": 0, "cudaErrorUnknown": 999,
	} {
		assert.Equal(t, code, decode[explanation](t, run("explain", "-json", query)).Code, query)
	}
	for _, code := range []string{"34", "35", "100", "209", "222", "700", "802", "803", "804", "999"} {
		assert.NotEmpty(t, decode[explanation](t, run("explain", "-json", code)).Remedy, code)
	}
	assert.Empty(t, decode[explanation](t, run("explain", "-json", "35")).DriverName)
}

func TestSimulatedReport(t *testing.T) {
	r := decode[report](t, run("-simulate", "-json"))
	assert.True(t, r.Simulated)
	assert.True(t, r.Usable)
	assert.Nil(t, r.Machine, "a simulation says nothing of the real machine")
	require.Len(t, r.Devices, 2)
	assert.EqualValues(t, []int{1}, r.Devices[0].Peers)
	assert.Nil(t, r.Devices[0].FreeMemory)

	second := r.Devices[1]
	for _, id := range []string{"1", second.UUID, second.PCIAddress} {
		r = decode[report](t, run("-simulate", "-json", "-memory", "-device", id))
		require.Len(t, r.Devices, 1)
		assert.Equal(t, second.UUID, r.Devices[0].UUID)
		assert.Equal(t, &second.Memory, r.Devices[0].FreeMemory)
	}
	r = decode[report](t, run("-simulate", "-json", "-device", "2"))
	assert.Equal(t, "no_such_device", ids(r.Problems))
	assert.Contains(t, r.Problems[0].Details[1], second.UUID)
}

func TestSimulatedBench(t *testing.T) {
	b := decode[benchmark](t, run("bench", "-simulate", "-json"))
	require.Empty(t, b.Problems)
	assert.Len(t, b.Results, 2*7+2+3)
	for _, r := range b.Results {
		assert.Positive(t, r.displayValue(), "%+v", r)
	}
	assert.Contains(t, render(b, false), "SIMULATED")
}

func TestColourAndProgressOnlyOnATerminal(t *testing.T) {
	on := func(terminal bool) (out, err string) {
		var o, e strings.Builder
		require.Zero(t, tool{out: console{&o, terminal}, err: console{&e, terminal}}.run([]string{"-simulate"}))
		return o.String(), e.String()
	}
	t.Setenv("NO_COLOR", "")
	plain, progress := on(false)
	assert.NotContains(t, plain, "\x1b")
	assert.Contains(t, plain, "SIMULATED")
	assert.Empty(t, progress)

	coloured, progress := on(true)
	assert.Contains(t, coloured, "\x1b[1m")
	assert.Contains(t, progress, "describing GPU 1 ...")
	assert.True(t, strings.HasSuffix(progress, "\r\x1b[K"), "the line is cleared")

	t.Setenv("NO_COLOR", "1")
	coloured, _ = on(true)
	assert.Equal(t, plain, coloured)
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("disk full") }

func TestAFailedWriteIsAFailure(t *testing.T) {
	var e strings.Builder
	assert.Equal(t, 1, tool{out: console{Writer: fullDisk{}}, err: console{Writer: &e}}.run([]string{"explain", "2"}))
	assert.Contains(t, e.String(), "disk full")
}
