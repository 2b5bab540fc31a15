// Package funcopt applies functional options.
package funcopt

// Apply calls each option on a zero S and returns the result. Nil options do nothing.
func Apply[S any, O ~func(*S)](options []O) (settings S) {
	if len(options) == 0 {
		return settings
	}
	s := new(S) // escapes to the heap, so it is made only when there are options
	for _, o := range options {
		if o != nil {
			o(s)
		}
	}
	return *s
}
