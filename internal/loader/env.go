package loader

import "os"

// TrustedEnv returns an environment variable that names code to load. In a process that is
// setuid or setgid it returns "", because whoever set the variable may lack those privileges.
func TrustedEnv(name string) string {
	if privileged() {
		return ""
	}
	return os.Getenv(name)
}
