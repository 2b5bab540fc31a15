//go:build !linux

package core

import "time"

func nap(d time.Duration) { time.Sleep(d) }
