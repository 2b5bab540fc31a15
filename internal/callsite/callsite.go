// Package callsite tells call stacks and goroutines apart in nanoseconds, where asking the
// runtime takes microseconds. It gives only numbers to compare: a caller that meets a new
// one asks the runtime what it stands for.
package callsite
