//go:build !linux

package diagnose

func denied(string) bool { return false }
