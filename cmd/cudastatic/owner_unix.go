//go:build unix

package main

import (
	"io/fs"
	"os"
	"syscall"
)

func keepOwner(f *os.File, original fs.FileInfo) error {
	stat := original.Sys().(*syscall.Stat_t)
	return f.Chown(int(stat.Uid), int(stat.Gid))
}
