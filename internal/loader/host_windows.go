package loader

import "golang.org/x/sys/windows"

// systemDir asks the system, not the environment. On failure it returns "", which is not searched.
func systemDir() string {
	dir, _ := windows.GetSystemDirectory()
	return dir
}

func privileged() bool { return false }
