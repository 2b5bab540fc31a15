package driver

// OpenIDBeside is OpenID on the same driver as d, which may be a simulator.
func OpenIDBeside(d *Device, id string) (*Device, error) {
	t, _ := d.core().Calls()
	return openID(t, id)
}
