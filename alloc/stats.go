package alloc

// Stats is the statistics of a resource at one moment. To publish them:
//
//	expvar.Publish("gpu", expvar.Func(func() any { return cache.Stats() }))
type Stats struct {
	Live   int64 // bytes in blocks that have not been freed
	Cached int64 // bytes kept for reuse, by the resource or the nearest cache or pool below it

	// Peak is the most bytes that the resource has held at once: live ones for a
	// Meter, Limit, Budget or Debug, live and cached together for a cache or a pool.
	Peak int64

	Allocations int64 // calls to Allocate that succeeded
	Frees       int64 // blocks taken back
	Failures    int64 // calls to Allocate that could not be served
}

// cachedBytes returns the bytes that r, or a resource below it, keeps for reuse.
func cachedBytes(r Resource) int64 {
	if r, ok := r.(interface{ Stats() Stats }); ok {
		return r.Stats().Cached
	}
	return 0
}
