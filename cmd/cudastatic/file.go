package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// maxFileSize is more than Go's linker can produce, which stops at 2 GB of code and data.
const maxFileSize = 4 << 30

// convertFile converts the program at input, and writes it to output or, if that is empty, back.
func convertFile(input, output string) error {
	info, err := os.Stat(input)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", input)
	case info.Size() > maxFileSize:
		return fmt.Errorf("%s is larger than %d GiB, so it is not a Go program", input, maxFileSize>>30)
	}
	image, err := os.ReadFile(input)
	if err != nil {
		return err
	}
	changed, err := convert(image)
	if err != nil {
		return fmt.Errorf("cannot convert %s: %w", input, err)
	}

	if output == "" {
		output = input
	}
	existing, err := os.Stat(output)
	inPlace := err == nil && os.SameFile(info, existing)
	switch {
	case inPlace && !changed:
		return nil
	case err == nil && !existing.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", output)
	case err == nil: // write through a symbolic link, and keep the link
		if output, err = filepath.EvalSymlinks(output); err != nil {
			return err
		}
	}
	err = writeAtomically(output, image, func(f *os.File) error {
		if inPlace {
			return keepOwnerAndMode(f, info)
		}
		return f.Chmod(info.Mode().Perm())
	})
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", output, err)
	}
	return nil
}

// writeAtomically gives path its new content in one step, or leaves it as it was.
func writeAtomically(path string, data []byte, setMode func(*os.File) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".cudastatic-*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	err = errors.Join(err, setMode(f), f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

// keepOwnerAndMode makes f like the file that it replaces. Only root can give a file away, so a failure
// to do that is an error only if the program would then run as another user or group.
func keepOwnerAndMode(f *os.File, original fs.FileInfo) error {
	if err := keepOwner(f, original); err != nil && original.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		return fmt.Errorf("it is setuid or setgid, and its owner cannot be kept: %w", err)
	}
	return f.Chmod(original.Mode())
}
