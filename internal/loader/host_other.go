//go:build !linux && !windows

package loader

func systemDir() string { return "" }

func privileged() bool { return false }

func explainSystemError(_ string, err error) error { return err }
