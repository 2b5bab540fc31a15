package loader

import (
	"cmp"
	"debug/pe"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"
)

// systemDir asks the system, not the environment. On failure it returns "", which is not searched.
func systemDir() string {
	dir, _ := windows.GetSystemDirectory()
	return dir
}

func privileged() bool { return false }

// explainSystemError adds what the system's loader leaves out about a well-formed
// library. Its errors do not say that they are about a dependency.
func explainSystemError(path string, err error) error {
	switch {
	case errors.Is(err, windows.ERROR_MOD_NOT_FOUND):
		return fmt.Errorf("it needs %s, which is neither beside it nor in System32", cmp.Or(missingImport(path), "a DLL"))
	case errors.Is(err, windows.ERROR_PROC_NOT_FOUND):
		return fmt.Errorf("a DLL that it needs is of another version (%w)", err)
	}
	return err
}

// missingImport returns a DLL that the library imports and that does not exist, or "".
func missingImport(path string) string {
	f, err := pe.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	symbols, _ := f.ImportedSymbols() // each is "name:library"; without them the cause is only less exact
	for _, symbol := range symbols {
		_, name, _ := strings.Cut(symbol, ":")
		isIn := func(dir string) bool {
			_, err := os.Stat(filepath.Join(dir, name))
			return err == nil
		}
		if isAPISet := strings.HasPrefix(name, "api-ms-"); !isAPISet && !isIn(filepath.Dir(path)) && !isIn(systemDir()) {
			return name
		}
	}
	return ""
}
