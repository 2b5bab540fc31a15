package loader

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/cfixture"
)

// A machine is a made-up file system and environment. Its libraries are real files, loaded by the
// real system loader.
type machine struct {
	t     *testing.T
	host  *host
	env   map[string]string
	image []byte
}

var libraryImage []byte // compiled once

func newMachine(t *testing.T) *machine {
	t.Helper()
	if libraryImage == nil {
		image, err := os.ReadFile(cfixture.Build(t, "testdata/library.c"))
		require.NoError(t, err)
		libraryImage = image
	}
	m := &machine{t: t, env: map[string]string{}, image: libraryImage}
	m.host = &host{
		root:   cfixture.Dir(t),
		getenv: func(name string) string { return m.env[name] },
		loaded: func(string) uintptr { return 0 },
	}
	m.host.system = m.path("/Windows/System32")
	loaded := map[*catalog.Library]*Library{}
	m.host.library = func(entry *catalog.Library) *Library {
		if loaded[entry] == nil {
			loaded[entry] = m.library(For(entry))
		}
		return loaded[entry]
	}
	return m
}

// library returns a copy of l that is not loaded, and searches this machine.
func (m *machine) library(l *Library) *Library {
	return &Library{Library: l.Library, host: m.host}
}

func (m *machine) path(path string) string { return filepath.Join(m.host.root, path) }

// setenv sets a variable to a list of directories. Absolute ones are taken to be in the machine.
func (m *machine) setenv(name string, dirs ...string) {
	for i, dir := range dirs {
		if strings.HasPrefix(dir, "/") {
			dirs[i] = m.path(dir)
		}
	}
	m.env[name] = strings.Join(dirs, string(filepath.ListSeparator))
}

func (m *machine) write(path string, data []byte) string {
	m.t.Helper()
	path = m.path(path)
	require.NoError(m.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(m.t, os.WriteFile(path, data, 0o755))
	return path
}

// answering installs a library whose version function gives this status and version.
func (m *machine) answering(path string, status, version int) string {
	m.t.Helper()
	const format = "status=%03d version=%05d"
	return m.write(path, bytes.ReplaceAll(m.image, fmt.Appendf(nil, format, 0, 0), fmt.Appendf(nil, format, status, version)))
}

func (m *machine) install(path string, version int) string { return m.answering(path, 0, version) }

func (m *machine) stub(path string) string { return m.answering(path, int(Driver.Probe.StubStatus), 0) }

func (m *machine) load(l *Library) *Info {
	m.t.Helper()
	info, err := m.library(l).Load()
	require.NoError(m.t, err)
	return info
}

func (m *machine) fail(l *Library) *LoadError {
	m.t.Helper()
	info, err := m.library(l).Load()
	require.Nil(m.t, info)
	require.ErrorIs(m.t, err, ErrUnavailable)
	var loadErr *LoadError
	require.ErrorAs(m.t, err, &loadErr)
	return loadErr
}

// driverPath is a usual place for the driver on the system that runs the tests.
func driverPath() string {
	if runtime.GOOS == "windows" {
		return "/Windows/System32/nvcuda.dll"
	}
	return "/usr/lib64/libcuda.so.1"
}

// inToolkit returns the path of a library's file for a CUDA major, in a toolkit at dir.
func inToolkit(dir string, l *Library, major int) string {
	sub := "/lib64/"
	if runtime.GOOS == "windows" {
		sub = "/bin/"
	}
	return dir + sub + l.Files[13-major].Name()
}

func only(t *testing.T, goos string) {
	t.Helper()
	if runtime.GOOS != goos {
		t.Skip("only for " + goos)
	}
}
