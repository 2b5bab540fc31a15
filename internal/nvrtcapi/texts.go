// Package nvrtcapi is NVRTC, NVIDIA's run-time compiler, one to one. It follows
// the conventions of package cu.
package nvrtcapi

import "strings"

// text spells out the status's name, which says all there is to say.
func (r Result) text() string {
	if name, ok := strings.CutPrefix(r.String(), "NVRTC_ERROR_"); ok {
		return "NVRTC error: " + strings.ToLower(strings.ReplaceAll(name, "_", " "))
	}
	return "NVRTC status"
}
