//go:build !race

package interp

// raceDetector says whether the program was built with Go's race detector.
const raceDetector = false
