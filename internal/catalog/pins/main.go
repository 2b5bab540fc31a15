// Pins prints a line for each pinned release of CUDA: its number, and then the conda-forge packages
// that hold its headers. scripts/fetch-headers reads that.
package main

import (
	"fmt"
	"strings"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/version"
)

func main() {
	for _, t := range catalog.Toolkits {
		fmt.Println(version.String(t.Version), strings.Join(t.AllPackages(), " "))
	}
}
