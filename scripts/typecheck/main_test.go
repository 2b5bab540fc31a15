package main

import (
	"os"
	"strings"
	"testing"
)

func TestFindsErrorsOnTheirOwnPlatformOnly(t *testing.T) {
	for _, c := range []struct{ goos, goarch, file, source string }{
		{"windows", "amd64", "a_windows.go", "package a\nfunc f() { missing() }"},
		{"darwin", "arm64", "a_darwin_test.go", "package a_test\nimport \"a\"\nfunc f() { a.Missing() }"},
		{"linux", "386", "large.go", "package a\nfunc f() int { return 1 << 40 }"},
	} {
		t.Run(c.file, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for name, text := range map[string]string{"go.mod": "module a\n", "a.go": "package a", c.file: c.source} {
				if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if err := run("linux", "amd64", ""); err != nil {
				t.Errorf("linux/amd64: %v", err)
			}
			if err := run(c.goos, c.goarch, ""); err == nil || !strings.Contains(err.Error(), c.file) {
				t.Errorf("%s/%s: got %v, want an error in %s", c.goos, c.goarch, err, c.file)
			}
		})
	}
}
