package core

// Apply returns the settings that functional options make. Nil ones do nothing.
func Apply[S any, O ~func(*S)](options []O) (settings S) {
	if len(options) == 0 {
		return settings
	}
	s := new(S) // on the heap, so only made when there are options
	for _, o := range options {
		if o != nil {
			o(s)
		}
	}
	return *s
}
