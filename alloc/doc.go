// Package alloc provides typed buffers of GPU memory.
//
// [Make] is to a stream what make is to a goroutine:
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
package alloc
