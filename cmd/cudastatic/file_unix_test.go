//go:build unix

package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testutil"
)

// nobody is a user and group that own nothing.
const nobody = 65534

func TestInPlaceKeepsOwnerAndMode(t *testing.T) {
	dir := t.TempDir()
	path, output := install(t, filepath.Join(dir, "app"), dynamicProbe(t)), filepath.Join(dir, "output")
	owner := os.Getuid()
	if os.Chown(path, nobody, nobody) == nil {
		owner = nobody
	}
	require.NoError(t, os.Chmod(path, 0o750|fs.ModeSetuid))

	mustConvert(t, "-o", output, path)
	assert.Equal(t, fs.FileMode(0o750), testutil.Must(os.Stat(output))(t).Mode(), "a copy has a new owner, so it must not be setuid")

	mustConvert(t, path)
	info := testutil.Must(os.Stat(path))(t)
	assert.Equal(t, 0o750|fs.ModeSetuid, info.Mode())
	assert.EqualValues(t, owner, info.Sys().(*syscall.Stat_t).Uid)
}

func TestSymbolicLinkIsKept(t *testing.T) {
	dir := t.TempDir()
	path, link := install(t, filepath.Join(dir, "app"), dynamicProbe(t)), filepath.Join(dir, "link")
	require.NoError(t, os.Symlink("app", link))
	mustConvert(t, link)
	assert.Equal(t, "app", testutil.Must(os.Readlink(link))(t))
	assertContent(t, converted(t, dynamicProbe(t)), path)
}

// Whoever has the old file open, such as a running copy, keeps all of it.
func TestReplacementIsAtomic(t *testing.T) {
	dir := t.TempDir()
	path, old := install(t, filepath.Join(dir, "app"), dynamicProbe(t)), filepath.Join(dir, "old")
	require.NoError(t, os.Link(path, old))
	mustConvert(t, path)
	assertContent(t, dynamicProbe(t), old)
}
