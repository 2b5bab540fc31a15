// Package version reads and writes CUDA's version numbers. The driver and the
// toolkit report a release as the one integer 1000*major + 10*minor, so 12040 is
// CUDA 12.4. Such numbers can be compared directly.
package version

import "fmt"

// Of returns the number of release major.minor.
func Of(major, minor int) int { return 1000*major + 10*minor }

// Major returns 12 for 12040.
func Major(v int) int { return v / 1000 }

// Minor returns 4 for 12040.
func Minor(v int) int { return v % 1000 / 10 }

// String returns "12.4" for 12040.
func String(v int) string { return fmt.Sprintf("%d.%d", Major(v), Minor(v)) }

// Parse is the inverse of [String]. It returns 0 for text that is not a version.
func Parse(text string) int {
	var major, minor int
	if _, err := fmt.Sscanf(text, "%d.%d", &major, &minor); err != nil {
		return 0
	}
	return Of(major, minor)
}
