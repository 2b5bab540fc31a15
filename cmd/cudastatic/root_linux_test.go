package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/startup/record"
	"github.com/purecuda/purecuda/internal/testutil"
)

// emulated reports whether the programs run under QEMU.
func emulated() bool { return *arch != runtime.GOARCH }

// gnuArch is the processor's name in the paths of tools and libraries.
func gnuArch() string { return map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[*arch] }

// systemRoot returns the root directory that holds this machine's glibc for the programs' processor.
func systemRoot() string {
	if emulated() {
		return "/usr/" + gnuArch() + "-linux-gnu"
	}
	return "/"
}

// standardLoader returns the path at which the programs look for the loader.
func standardLoader(t *testing.T) string { return glibcLoaders[parseELF(t, dynamicProbe(t)).Machine] }

// systemFile returns the content of one of glibc's files.
func systemFile(t *testing.T, name string) []byte {
	t.Helper()
	for _, dir := range []string{"lib64", "lib/" + gnuArch() + "-linux-gnu", "lib"} {
		if content, err := os.ReadFile(filepath.Join(systemRoot(), dir, name)); err == nil {
			return content
		}
	}
	skip(t, "cannot find "+name)
	return nil
}

// buildC compiles a shared library for the programs' processor.
func buildC(t *testing.T, source string, flags ...string) string {
	t.Helper()
	compiler := "gcc"
	if emulated() {
		compiler = gnuArch() + "-linux-gnu-gcc"
	}
	t.Setenv("PURECUDA_TEST_CC", needTool(t, compiler))
	return cfixture.Build(t, "testdata/"+source, flags...)
}

// withTrial makes a converted program use a new copy of its loader. That is newer than ldconfig's cache,
// so the stub gives it a trial.
func withTrial(t testing.TB, image []byte) []byte {
	t.Helper()
	return editRecord(t, image, func(r *record.Record) {
		loader := filepath.Join(systemRoot(), unix.ByteSliceToString(r.Loader[:]))
		path := install(t, filepath.Join(t.TempDir(), "ld.so"), testutil.Must(os.ReadFile(loader))(t))
		copy(r.Loader[:], path+"\x00")
	})
}

// command runs a program with an environment of only env. Under QEMU, the program finds its loader and
// libraries below root.
func command(t *testing.T, root string, env []string, args ...string) *exec.Cmd {
	t.Helper()
	if emulated() {
		// These variables are for the program, and must not act on QEMU itself.
		qemu := []string{needTool(t, "qemu-"+gnuArch()), "-L", root}
		for _, variable := range env {
			qemu = append(qemu, "-E", variable)
		}
		args, env = append(qemu, args...), nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append([]string{}, env...)
	return cmd
}

// A root is a directory that stands for a whole system. It starts with one program, /app.
type root struct {
	t   *testing.T
	dir string
}

func newRoot(t *testing.T, program []byte) root {
	t.Helper()
	r := root{t, t.TempDir()}
	install(t, r.path("app"), program)
	return r
}

func (r root) path(name string) string { return filepath.Join(r.dir, name) }

// addLibraries copies some of glibc's libraries to where its loader looks.
func (r root) addLibraries(names ...string) {
	for _, name := range names {
		content := systemFile(r.t, name)
		install(r.t, r.path("lib/"+name), content)
		install(r.t, r.path("lib64/"+name), content)
	}
}

// command runs /app so that it sees only the root's files. QEMU hides less, but enough: this machine
// has no loader of its own at the other processor's path.
func (r root) command(args ...string) *exec.Cmd {
	r.t.Helper()
	if emulated() {
		if _, err := os.Stat(standardLoader(r.t)); err == nil {
			skip(r.t, "QEMU cannot hide this machine's "+standardLoader(r.t))
		}
		cmd := command(r.t, r.dir, nil, append([]string{r.path("app")}, args...)...)
		cmd.Dir = r.dir
		return cmd
	}
	cmd := command(r.t, r.dir, nil, append([]string{"/app"}, args...)...)
	cmd.Dir, cmd.SysProcAttr = "/", chroot(r.dir)

	trial := exec.Command("/bin/true")
	trial.SysProcAttr = chroot("/")
	if err := trial.Run(); err != nil {
		skip(r.t, "cannot change the root directory: "+err.Error())
	}
	return cmd
}

// chroot uses a user namespace if the test does not run as root.
func chroot(dir string) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Chroot: dir}
	if os.Geteuid() != 0 {
		attr.Cloneflags = syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// facts are the answers of testdata/probe.
type facts map[string]string

// probe runs testdata/probe, which must succeed and print nothing but its answers.
func probe(t *testing.T, cmd *exec.Cmd) (f facts) {
	t.Helper()
	for fd := 3; fd < 16; fd++ {
		syscall.CloseOnExec(fd) // the probe would take what this process inherited for the stub's
	}
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(""), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s%s", out, &stderr)
	require.Empty(t, stderr.String())
	require.NoError(t, json.Unmarshal(out, &f), "%s", out)
	return f
}

// realPath resolves symbolic links, as the kernel does for os.Executable.
func realPath(t *testing.T, path string) string { return testutil.Must(filepath.EvalSymlinks(path))(t) }
