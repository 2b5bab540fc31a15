// Package gputest tests on a real GPU what only the real call table does. It
// stands apart because package libcuda's own tests load a stand-in driver, and a
// process can have only one.
package gputest
