package cudatest

import _ "github.com/purecuda/purecuda/internal/tiletwin" // the simulated forms of async/tile's kernels
