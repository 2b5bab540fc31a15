package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/purecuda/purecuda/internal/testutil"
)

func assertFacts(t *testing.T, got, want facts) {
	t.Helper()
	for name, value := range want {
		assert.Equal(t, value, got[name], name)
	}
}

// assertRuntimeWorks checks the facts that hold with glibc and without.
func assertRuntimeWorks(t *testing.T, got facts) {
	t.Helper()
	want := facts{
		"stray descriptors": "[]", "has children": "false", "setenv": "done", "setuid": "done",
		"signal": "user defined signal 1", "simulator": "&[1 2 3]",
		"nil dereference": "runtime error: invalid memory address or nil pointer dereference",
	}
	if !emulated() {
		want["child"] = "the child ran"
	}
	assertFacts(t, got, want)
}

// assertNoGlibc checks that each way into C failed, and gave this reason.
func assertNoGlibc(t *testing.T, got facts, reason string) {
	t.Helper()
	assertRuntimeWorks(t, got)
	for _, way := range []string{
		"driver.Open", "driver.LoadLibrary", "driver version", "runtime version", "NVRTC version", "cu", "cudart", "cu callback", "cudart callback",
	} {
		assert.Regexp(t, "^unavailable: .*this system has no glibc.*"+standardLoader(t)+" "+reason, got[way], way)
	}
	assert.Contains(t, got["fixture"], "no glibc")
	assert.Equal(t, "0", got["symbol lookup"])
}

// compareWithDynamic runs the probe at one path before and after conversion, with this machine's glibc.
// It requires the same answers, and returns them.
func compareWithDynamic(t *testing.T, path string, start func() *exec.Cmd) facts {
	t.Helper()
	want := probe(t, start())
	mustConvert(t, path)
	got := probe(t, start())
	delete(want, "ran a trial") // that depends on this machine
	delete(got, "ran a trial")
	assert.Equal(t, want, got)
	assertRuntimeWorks(t, got)
	return got
}

func TestWithGlibcBehavesAsDynamic(t *testing.T) {
	fixture := buildC(t, "fixture.c", "-pthread")
	env := []string{"PURECUDA_LIBCUDA=" + fixture, "PURECUDA_LIBCUDART=" + fixture, "PURECUDA_LIBNVRTC=" + fixture, "PROBE_PROFILE=1"}
	path := install(t, filepath.Join(t.TempDir(), "app"), dynamicProbe(t))
	got := compareWithDynamic(t, path, func() *exec.Cmd { return command(t, systemRoot(), env, path, fixture, "two words", "") })
	assertFacts(t, got, facts{
		"driver version": "13.0", "runtime version": "13.0", "NVRTC version": "13.0", "cu": "13000", "cudart": "13000",
		"driver.LoadLibrary": "loaded", "callback from C": "42", "profile": "true",
		"executable": realPath(t, path), "arguments": `["two words" ""]`,
		"C sees a dynamic program": "1", "C is in secure mode": "0", "C's environment": "yes", "C's program name": "app",
	})
}

func TestPreloadedLibraryStartsOnce(t *testing.T) {
	fixture, dir := buildC(t, "fixture.c", "-pthread"), t.TempDir()
	path, log := install(t, filepath.Join(dir, "app"), withTrial(t, converted(t, dynamicProbe(t)))), filepath.Join(dir, "log")
	require.NoError(t, command(t, systemRoot(), []string{"LD_PRELOAD=" + fixture, "FIXTURE_LOG=" + log}, path).Run())
	assert.Equal(t, "x", string(testutil.Must(os.ReadFile(log))(t)))
}

// The trial's verdict must arrive whatever the process inherits, and however much the loader prints.
func TestWithGlibcInOddConditions(t *testing.T) {
	if emulated() {
		t.Skip("these conditions would apply to QEMU")
	}
	path := install(t, filepath.Join(t.TempDir(), "app"), withTrial(t, converted(t, dynamicProbe(t))))
	fixture := buildC(t, "fixture.c", "-pthread")
	for name, script := range map[string]string{
		"SIGCHLD ignored":   `trap '' CHLD; exec "$0" "$1"`,
		"closed files":      `exec "$0" "$1" <&- 2>&-`,
		"a talkative trial": `LD_DEBUG=symbols,bindings exec "$0" "$1" 2>/dev/null`,
	} {
		t.Run(name, func(t *testing.T) {
			got := probe(t, command(t, "/", nil, needTool(t, "bash"), "-c", script, path, fixture))
			assert.Equal(t, "42", got["callback from C"])
		})
	}
}

func TestSetuidRules(t *testing.T) {
	if emulated() {
		t.Skip("QEMU ignores the setuid bit")
	}
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file to another user")
	}
	dir := t.TempDir()
	var mount unix.Statfs_t
	require.NoError(t, unix.Statfs(dir, &mount))
	if noNewPrivileges, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); mount.Flags&unix.ST_NOSUID != 0 || noNewPrivileges == 1 {
		t.Skip("the setuid bit has no effect here")
	}
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	fixture := install(t, filepath.Join(dir, "fixture.so"), testutil.Must(os.ReadFile(buildC(t, "fixture.c", "-pthread")))(t))
	path := install(t, filepath.Join(dir, "app"), dynamicProbe(t))
	require.NoError(t, os.Chown(path, nobody, nobody))
	require.NoError(t, os.Chmod(path, 0o755|fs.ModeSetuid))

	env := []string{"LD_LIBRARY_PATH=" + dir, "PURECUDA_LIBNVRTC=" + fixture}
	got := compareWithDynamic(t, path, func() *exec.Cmd { return command(t, "/", env, path, fixture) })
	assertFacts(t, got, facts{"effective user": "65534", "C is in secure mode": "1"})
	assert.NotContains(t, got["environment"], "LD_LIBRARY_PATH", "glibc removes it from a setuid process")
}

func TestSystemToolsCallItStatic(t *testing.T) {
	path := install(t, filepath.Join(t.TempDir(), "app"), converted(t, build(t, "probe", "-ldflags=-w")))
	output := func(name string, args ...string) string {
		out, _ := exec.Command(needTool(t, name), append(args, path)...).CombinedOutput() // ldd fails for a static program
		return string(out)
	}
	t.Setenv("LC_ALL", "C")
	assert.Contains(t, output("file"), "statically linked")
	assert.Contains(t, output("ldd"), "not a dynamic executable")
	assert.Contains(t, output("go", "version", "-m"), "github.com/ebitengine/purego")
}

func TestInEmptyRoot(t *testing.T) {
	r := newRoot(t, converted(t, dynamicProbe(t)))
	cmd := r.command("/fixture.so", "two words")
	if !emulated() {
		cmd.Env = []string{"PROBE_PROFILE=1"}
	}
	got := probe(t, cmd)
	assertNoGlibc(t, got, "cannot be opened: no such file")
	assert.Equal(t, `["two words"]`, got["arguments"])
	if !emulated() {
		assert.Equal(t, "true", got["profile"])
	}

	assert.Error(t, newRoot(t, dynamicProbe(t)).command().Run(), "the root is not empty: an unconverted program starts in it")
}

func TestInRootWithOnlyGlibc(t *testing.T) {
	r := newRoot(t, converted(t, dynamicProbe(t)))
	r.addLibraries(append([]string{filepath.Base(standardLoader(t))}, glibcLibraries...)...)
	got := probe(t, r.command("/fixture.so"))
	assertRuntimeWorks(t, got)
	assertFacts(t, got, facts{"driver.LoadLibrary": "loaded", "ran a trial": "true"})
}

// The trial takes time, so the stub leaves it out if ldconfig's cache shows that glibc is complete.
func TestTrialIsOnlyForDoubtfulSystems(t *testing.T) {
	if emulated() {
		t.Skip("QEMU does not hide this machine's libraries")
	}
	const whole = "\x00/lib/libc.so.6\x00/lib/libdl.so.2\x00/lib/libpthread.so.0\x00"
	r := newRoot(t, converted(t, dynamicProbe(t)))
	for _, c := range []struct{ name, cache, changed, wantTrial string }{
		{"all is listed", whole, "", "false"},
		{"the loader is newer", whole, standardLoader(t), "true"},
		{"libc is newer", whole, "lib/libc.so.6", "true"},
		{"libdl is not listed", strings.Replace(whole, "libdl", "libm", 1), "", "true"},
		{"libdl is not where listed", strings.Replace(whole, "/lib/libdl", "/opt/libdl", 1), "", "true"},
		{"the cache is truncated", whole[:len(whole)-1], "", "true"},
		{"the cache is empty", "", "", "true"},
	} {
		r.addLibraries(append([]string{filepath.Base(standardLoader(t))}, glibcLibraries...)...)
		install(t, r.path("etc/ld.so.cache"), []byte(c.cache))
		if c.changed != "" {
			require.NoError(t, os.Chtimes(r.path(c.changed), time.Time{}, time.Now().Add(time.Hour)))
		}
		got := probe(t, r.command("/fixture.so"))
		assert.Equal(t, "loaded", got["driver.LoadLibrary"], c.name)
		assert.Equal(t, c.wantTrial, got["ran a trial"], c.name)
	}
}

func TestInRootWithMusl(t *testing.T) {
	if emulated() {
		t.Skip("Debian has no musl for another processor")
	}
	name := "ld-musl-" + gnuArch() + ".so.1"
	r := newRoot(t, converted(t, dynamicProbe(t)))
	r.addLibraries(name)
	assertNoGlibc(t, probe(t, r.command("/fixture.so")), "cannot be opened")

	// Alpine's libc6-compat adds this link.
	require.NoError(t, os.Symlink("/lib/"+name, r.path(standardLoader(t))))
	assertNoGlibc(t, probe(t, r.command("/fixture.so")), "is not glibc's loader")
}

func TestUnusableLoaders(t *testing.T) {
	glibc := systemFile(t, filepath.Base(standardLoader(t)))
	f := parseELF(t, glibc)
	var codeEnd, entryOffset uint64
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			codeEnd, entryOffset = p.Off+p.Filesz, f.Entry-p.Vaddr+p.Off
		}
	}
	file := func(content []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) { install(t, path, content) }
	}
	patched := func(offset uint64, patch string) func(*testing.T, string) {
		content := bytes.Clone(glibc)
		copy(content[offset:], patch)
		return file(content)
	}
	const machineOffset, numHeadersOffset = 18, 56
	illegalInstruction := map[string]string{"amd64": "\x0f\x0b", "arm64": "\x00\x00\x00\x00"}[*arch]
	endlessLoop := map[string]string{"amd64": "\xeb\xfe", "arm64": "\x00\x00\x00\x14"}[*arch]

	r := newRoot(t, converted(t, dynamicProbe(t)))
	r.addLibraries(glibcLibraries...)
	for name, c := range map[string]struct {
		create func(t *testing.T, path string)
		reason string
	}{
		"empty":            {file(nil), "is not glibc's loader"},
		"a script":         {file([]byte("#!/bin/sh\n" + strings.Repeat("exit 1\n", 20))), "is not glibc's loader"},
		"a static program": {file(build(t, "plain")), "is not glibc's loader"},
		"libc":             {file(systemFile(t, "libc.so.6")), "is not glibc's loader"},
		"an impostor": {func(t *testing.T, path string) {
			library := buildC(t, "impostor.c", "-nostdlib", "-Wl,-e,_start,-soname,"+filepath.Base(path))
			install(t, path, testutil.Must(os.ReadFile(library))(t))
		}, "is not glibc's loader"},
		"a directory":      {func(t *testing.T, path string) { require.NoError(t, os.Mkdir(path, 0o755)) }, "is not glibc's loader"},
		"a named pipe":     {func(t *testing.T, path string) { require.NoError(t, syscall.Mkfifo(path, 0o755)) }, "is not glibc's loader"},
		"a dangling link":  {func(t *testing.T, path string) { require.NoError(t, os.Symlink("absent", path)) }, "cannot be opened"},
		"for RISC-V":       {patched(machineOffset, "\xf3\x00"), "is for another kind of processor"},
		"too many headers": {patched(numHeadersOffset, "\xff\xff"), "is damaged"},
		"only a header":    {file(glibc[:64]), "is damaged"},
		"cut in half":      {file(glibc[:codeEnd]), "is damaged"},
		"crashes":          {patched(entryOffset, illegalInstruction), "cannot start the program"},
		"never ends":       {patched(entryOffset, endlessLoop), "cannot start the program"},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "never ends" && (!*strict || *toolchain != "" || *gcflags != "" || emulated()) {
				t.Skip("this takes seconds, so only the main -strict run has it")
			}
			path := r.path(standardLoader(t))
			require.NoError(t, os.RemoveAll(path))
			c.create(t, path)
			assertNoGlibc(t, probe(t, root{t, r.dir}.command("/fixture.so")), c.reason)
			assert.NoFileExists(t, r.path("impostor-ran"))
			assert.Empty(t, testutil.Must(filepath.Glob(r.path("*core*")))(t))
		})
	}
}

func TestLoaderWithoutItsLibraries(t *testing.T) {
	r := newRoot(t, converted(t, dynamicProbe(t)))
	r.addLibraries(filepath.Base(standardLoader(t)), "libc.so.6", "libpthread.so.0") // as in busybox:glibc
	assertNoGlibc(t, probe(t, r.command("/fixture.so")), "cannot start the program: .*libdl.so.2")

	r.addLibraries("libdl.so.2")
	for _, dir := range []string{"lib", "lib64"} {
		require.NoError(t, os.Truncate(r.path(dir+"/libc.so.6"), 100_000))
	}
	assertNoGlibc(t, probe(t, r.command("/fixture.so")), "cannot start the program")
}

// Whatever the loader's headers say, the program starts: with glibc if the damage is harmless, and
// otherwise without.
func TestLoadersWithDamagedHeaders(t *testing.T) {
	glibc := systemFile(t, filepath.Base(standardLoader(t)))
	headersEnd := 64 + len(parseELF(t, glibc).Progs)*int(programHeaderSize)
	r := newRoot(t, converted(t, dynamicProbe(t)))
	r.addLibraries(glibcLibraries...)
	random := rand.New(rand.NewPCG(1, 2))
	step := 8
	if emulated() {
		step = 56 + 8
	}
	for offset := 16; offset < headersEnd; offset += step {
		damaged := bytes.Clone(glibc)
		value := []uint64{0, 1 << 20, 1 << 40, ^uint64(0)}[random.IntN(4)]
		binary.LittleEndian.PutUint64(damaged[offset:], value)
		install(t, r.path(standardLoader(t)), damaged)
		out, err := r.command().CombinedOutput()
		assert.NoError(t, err, "with %#x at offset %d", value, offset)
		assert.Equal(t, "the child ran", string(out))
	}
}
