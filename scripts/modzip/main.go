// Modzip packs a repository's last commit as a module proxy would, into a folder
// that GOPROXY can name with file://. It fails if the files break the rules for
// a module zip.
//
//	modzip REPOSITORY VERSION FOLDER
package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: modzip REPOSITORY VERSION FOLDER")
	}
	if err := publish(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func publish(repository, version, proxy string) error {
	goMod, err := os.ReadFile(filepath.Join(repository, "go.mod"))
	if err != nil {
		return err
	}
	m := module.Version{Path: modfile.ModulePath(goMod), Version: version}
	var archive bytes.Buffer
	if err := zip.CreateFromVCS(&archive, m, repository, "HEAD", ""); err != nil {
		return err
	}

	path, err := module.EscapePath(m.Path)
	if err != nil {
		return err
	}
	dir := filepath.Join(proxy, path, "@v")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	write := func(name string, data []byte) error { return os.WriteFile(filepath.Join(dir, name), data, 0o644) }
	return errors.Join(
		write("list", []byte(version+"\n")),
		write(version+".info", fmt.Appendf(nil, `{"Version":%q}`, version)),
		write(version+".mod", goMod),
		write(version+".zip", archive.Bytes()),
	)
}
