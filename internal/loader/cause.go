package loader

import (
	"bytes"
	"cmp"
	"debug/elf"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"unicode"
)

// The system's loader is often wrong or vague about a file that exists. For a
// library built for another processor glibc says "No such file or directory",
// and Windows says "module could not be found" of a library whose dependency is
// missing. This file finds the true cause by looking at the library itself.

// explainOpen returns why the library at path did not load, or else systemErr.
func explainOpen(path string, systemErr error) error {
	if err := checkFormat(path); err != nil {
		return err
	}
	return explainSystemError(path, systemErr)
}

// checkFormat returns an error if the start of the file shows that it is not a
// shared library for this system and processor.
func checkFormat(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return nil // checkFile has reported that
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 4096)) // whatever could be read is enough to judge by
	has := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	switch {
	case has(elf.ELFMAG) && runtime.GOOS == "windows":
		return errors.New("it is a library for Linux")
	case has(elf.ELFMAG):
		return checkELF(start)
	case has("MZ") && runtime.GOOS != "windows":
		return errors.New("it is a library for Windows")
	case has("MZ"):
		return checkPE(start)
	case has("!<arch>\n"):
		return errors.New("it is a static library, not a shared one")
	case len(start) == 0:
		return nil
	case !bytes.ContainsFunc(start, func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) }):
		// A symbolic link that was copied as a file, a linker script, a Git LFS pointer or an error page.
		line, _, _ := bytes.Cut(bytes.TrimSpace(start), []byte("\n"))
		return fmt.Errorf("it is not a library but a text file, which starts with %.60q", line)
	}
	return errors.New("it is not a shared library")
}

func wrongProcessor(name string, number uint16) error {
	return fmt.Errorf("it was built for %s, and this program for %s", cmp.Or(name, fmt.Sprintf("processor type %#x", number)), runtime.GOARCH)
}

func checkELF(header []byte) error {
	if len(header) < 20 {
		return nil
	}
	var order binary.ByteOrder = binary.LittleEndian
	if elf.Data(header[elf.EI_DATA]) == elf.ELFDATA2MSB {
		order = binary.BigEndian
	}
	machine := order.Uint16(header[18:])
	name := map[elf.Machine]string{
		elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_386: "32-bit x86", elf.EM_ARM: "32-bit ARM", elf.EM_PPC64: "ppc64",
	}[elf.Machine(machine)]
	switch kind := elf.Type(order.Uint16(header[16:])); {
	case name != runtime.GOARCH:
		return wrongProcessor(name, machine)
	case kind == elf.ET_REL:
		return errors.New("it is an object file, not a shared library")
	case kind == elf.ET_EXEC:
		return errors.New("it is a program, not a shared library")
	}
	return nil
}

func checkPE(start []byte) error {
	const headerOffsetAt, signature = 0x3C, "PE\x00\x00"
	if len(start) < headerOffsetAt+4 {
		return nil
	}
	at := uint64(binary.LittleEndian.Uint32(start[headerOffsetAt:])) + uint64(len(signature))
	if at+2 > uint64(len(start)) {
		return nil
	}
	machine := binary.LittleEndian.Uint16(start[at:])
	name := map[uint16]string{
		pe.IMAGE_FILE_MACHINE_AMD64: "amd64", pe.IMAGE_FILE_MACHINE_ARM64: "arm64", pe.IMAGE_FILE_MACHINE_I386: "32-bit x86",
	}[machine]
	if name != runtime.GOARCH {
		return wrongProcessor(name, machine)
	}
	return nil
}
