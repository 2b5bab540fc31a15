//go:build !unix

package alloc

import (
	"net"
	"os"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// newPrivateFile wraps the HANDLE that create returns. Its attributes did not
// make it inheritable.
func newPrivateFile(create func() (uintptr, error)) (*os.File, error) {
	handle, err := create()
	if err != nil {
		return nil, err
	}
	return os.NewFile(handle, fileName), nil
}

func writeWithFile(*net.UnixConn, []byte, *os.File) error {
	return cudaerr.Unsupported("this system's sockets cannot carry a file; use ExportFile and DuplicateHandle")
}

func readWithFiles(conn *net.UnixConn, p []byte) (int, []*os.File, error) {
	n, err := conn.Read(p)
	return n, nil, err
}
