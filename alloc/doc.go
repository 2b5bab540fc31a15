// Package alloc provides typed buffers of GPU memory.
//
// [Make] allocates a zeroed buffer for use on a stream:
//
//	buf, err := alloc.Make[float32](s, n)
//	defer buf.Close()
//
// A [Buffer] is a small value, like a slice. Pass it to a kernel as a pointer,
// and fill and read it with package async.
//
// Closing a buffer is safe as soon as its last work has been queued. Each launch
// and copy notes the buffers that it uses, and their memory is not used again
// until that work, on whichever streams, has finished.
//
// # Other memory
//
// The same Buffer holds memory that does not come from a cache:
//
//   - [New] makes a dedicated allocation of device, pinned or managed memory.
//   - [Register] pins a Go slice or a mapping where it is.
//   - [Borrow] wraps what another library allocated.
//   - [Receive], [Open] and [OpenFile] open what another process shares.
//
// Where the CPU can reach the memory, [Buffer.Host] returns it as a slice.
//
// # Resources
//
// Make takes memory from the [DefaultCache] unless [From] names another
// [Resource]: a [Supplier] or a [Pool], under any stack of [Cache], [Budget],
// [Limit], [Meter] and [Debug]. [NewStack] builds the usual stacks.
//
// A server uses [MakeContext] with a Budget, which bounds both the memory that
// requests hold and the time that they wait for it.
package alloc
