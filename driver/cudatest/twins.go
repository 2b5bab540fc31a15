package cudatest

// These register the simulated forms of the library's own kernels.
import (
	_ "github.com/purecuda/purecuda/internal/scattertwin"
	_ "github.com/purecuda/purecuda/internal/tiletwin"
)
