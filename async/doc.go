// Package async moves data between Go and the GPU, ordered on streams.
//
// [Upload] and [Download] take any Go slice. CUDA itself copies such memory at a
// fraction of the bus's speed. These pass it through a ring of pinned memory, at
// most 64 MiB for each GPU, which several cores fill while the GPU drains it.
package async
