// Package async moves data between Go and the GPU, and overlaps that with kernels.
//
// # Copies
//
// Every copy takes a context, a place to queue it, and then a target and a source in the
// order of Go's copy:
//
//	err := async.Upload(ctx, s, buf, x)    // from any Go slice
//	err = async.Copy(ctx, s, other, buf)   // between buffers
//	err = async.Download(ctx, s, x, other)
//
// CUDA itself copies Go memory at a fraction of the bus's speed. This package
// passes it through a ring of pinned memory, at most 64 MiB for each GPU, which
// several cores fill while the GPU drains it.
//
// The three have forms for rectangles ([Copy2D]) and for many small copies at once
// ([CopyBatch]), and [Fill] sets a buffer. [Jagged] is a [][]T that kernels can
// index, and [Counted] a buffer whose length a kernel sets. [Cursor] and [LoadFile]
// join buffers to package io.
//
// # Where copies are queued
//
// That place is a [Copier]: a stream, which orders copies with its kernels;
// [Blocking], which also waits for each; or a [Pipeline], which works in the
// background and is waited for a group at a time. [Checkpoint] gives a [Completion]
// for the work queued on one so far, and [After] makes another wait for that work.
//
// # Overlap
//
// [Map] runs upload, kernel and download side by side over data of any size. A
// server takes a [Slot] of a [StreamSet] for each request, which bounds the work in
// flight and gives each part of the program a stream by a configured [Strategy].
package async
