//go:build !linux

package core

import "time"

func preciseSleep(d time.Duration) { time.Sleep(d) }
