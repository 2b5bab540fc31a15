//go:build !amd64 || noasm || race

package staging

const canDemote = false

func demote([]byte) {}
