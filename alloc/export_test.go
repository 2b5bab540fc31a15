package alloc

// Waiting returns the length of the budget's queue.
func (b *Budget) Waiting() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.queue.Len()
}

// Contend makes every stream act as if its last large request had waited for the cache's lock.
func (c *Cache) Contend() {
	for i := range c.shards {
		c.shards[i].contended.Store(true)
	}
}

// HasOversized reports whether some live block is larger than its request.
func (c *Cache) HasOversized() bool {
	for i := range c.shards {
		if c.shards[i].oversized != nil {
			return true
		}
	}
	return false
}
