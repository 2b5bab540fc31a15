//go:build unix

package alloc

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// newPrivateFile wraps the descriptor that create returns, and keeps it from
// every child process, even one that another goroutine is starting.
func newPrivateFile(create func() (uintptr, error)) (*os.File, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := create()
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(int(fd))
	return os.NewFile(fd, fileName), nil
}

func writeWithFile(conn *net.UnixConn, message []byte, file *os.File) error {
	return withDescriptor(file, func(fd uintptr) error {
		n, _, err := conn.WriteMsgUnix(message, syscall.UnixRights(int(fd)), nil)
		if err == nil && n < len(message) {
			_, err = conn.Write(message[n:])
		}
		return err
	})
}

// readWithFiles reads once. The caller closes the files, even after an error.
// Package net has made them close-on-exec.
func readWithFiles(conn *net.UnixConn, p []byte) (n int, files []*os.File, err error) {
	// There is room for credentials too. The kernel closes descriptors that do not fit.
	control := make([]byte, 256)
	n, controlLen, flags, _, err := conn.ReadMsgUnix(p, control)
	if err != nil {
		return n, nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlLen])
	for _, m := range messages {
		fds, _ := syscall.ParseUnixRights(&m) // fails on other kinds of message
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), fileName))
		}
	}
	switch {
	case flags&syscall.MSG_TRUNC != 0:
		err = errors.Join(err, cudaerr.Invalid("the packet is longer than a handle"))
	case n == 0:
		err = io.EOF
	}
	return n, files, err
}
