package cudatest

import (
	_ "github.com/purecuda/purecuda/internal/scattertwin" // the simulated form of the kernel that copies batches
	_ "github.com/purecuda/purecuda/internal/tiletwin"    // and those of async/tile's kernels
)
