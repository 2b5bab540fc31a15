// Package sample holds small images for tests. scripts/generate-test-images
// compiles the cubins and fatbins among them from the PTX.
package sample

import "embed"

//go:embed files
var files embed.FS

// File returns a copy of the named image. It panics if there is none.
func File(name string) []byte {
	data, err := files.ReadFile("files/" + name)
	if err != nil {
		panic(err)
	}
	return data
}
