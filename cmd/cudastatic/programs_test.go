package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testutil"
)

var (
	arch      = flag.String("arch", defaultArch(), "build the test programs for this GOARCH; another than the machine's runs under QEMU")
	toolchain = flag.String("toolchain", "", "build them with this GOTOOLCHAIN")
	gcflags   = flag.String("compile", "", "build them with these -gcflags")
	strict    = flag.Bool("strict", false, "fail instead of skipping when a tool or a privilege is missing")
)

// exitAtOnce is the variable that makes the test binary end as soon as it has started.
const exitAtOnce = "PURECUDA_TEST_EXIT_AT_ONCE"

// buildDir holds the programs that [build] has made.
var buildDir string

func TestMain(m *testing.M) {
	if os.Getenv(exitAtOnce) != "" {
		return
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "cudastatic"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer func() { _ = os.RemoveAll(buildDir) }()
	m.Run()
}

func defaultArch() string {
	if runtime.GOARCH == "arm64" {
		return "arm64"
	}
	return "amd64"
}

// skip skips a test that cannot run on this machine, unless -strict forbids it.
func skip(t testing.TB, reason string) {
	t.Helper()
	if *strict {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

func needTool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		skip(t, name+" is not installed")
	}
	return path
}

// build returns the image of a Linux program in testdata, built without cgo. An option is a flag of go
// build, or else an environment variable.
func build(t testing.TB, name string, options ...string) []byte {
	t.Helper()
	out := filepath.Join(buildDir, fmt.Sprintf("%s-%x", name, strings.Join(options, " ")))
	if image, err := os.ReadFile(out); err == nil {
		return image
	}
	cmd := exec.Command(needTool(t, "go"), "build", "-o", out)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+*arch)
	if *toolchain != "" {
		cmd.Env = append(cmd.Env, "GOTOOLCHAIN="+*toolchain, "GOROOT=")
	}
	if *gcflags != "" {
		cmd.Args = append(cmd.Args, "-gcflags="+*gcflags)
	}
	for _, option := range options {
		if strings.HasPrefix(option, "-") {
			cmd.Args = append(cmd.Args, option)
		} else {
			cmd.Env = append(cmd.Env, option)
		}
	}
	cmd.Args = append(cmd.Args, "./testdata/"+name)
	text, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", text)
	return testutil.Must(os.ReadFile(out))(t)
}

// dynamicProbe returns testdata/probe, stripped, as Go built it.
func dynamicProbe(t testing.TB) []byte {
	t.Helper()
	return build(t, "probe", "-ldflags=-s -w")
}

// converted converts an image in place, and returns it.
func converted(t testing.TB, image []byte) []byte {
	t.Helper()
	require.True(t, testutil.Must(convert(image))(t), "the program was static already")
	return image
}

// install writes an executable file, and the directories on the way to it.
func install(t testing.TB, path string, content []byte) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, content, 0o755))
	return path
}
