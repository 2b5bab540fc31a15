// Package triton passes tensors to and from a Triton Inference Server on the
// same machine without their leaving the GPU.
//
// A [Region] is GPU memory that the server opens by name. Lay tensors out in it
// and register it once:
//
//	server, err := triton.NewHTTPServer(http.DefaultClient, "http://localhost:8000")
//	region, err := triton.NewRegion(dev, server, "myapp-*", 64<<20)
//	image, err := triton.NewTensor[float32](region, "image", 1, 3, 224, 224)
//	scores, err := triton.NewTensor[float32](region, "scores", 1, 1000)
//	err = region.Register(ctx)
//
// For each request, write the inputs with kernels or package async. Then
// [Tensor.Input] and [Tensor.Output] wait for that work, and return what the
// request must say in place of data. When the server replies, the outputs are in
// their buffers. Sending the request is left to your own client.
//
// At the end, [Region.Unregister] and then [Region.Close]. Unregister also makes
// a region safe again after a request was abandoned, since the server may go on
// writing to it.
//
// For gRPC, implement [Server] on your own stubs.
package triton
