package core

// Queue is the set of types that can be an async.Copier: driver.Stream, and what
// package async builds on one. A type joins the set by embedding [QueueTag].
type Queue interface{ isQueue() }

// QueueTag makes the struct that embeds it a [Queue]. A public type embeds it
// through an unexported alias, so that the field is not part of its API.
type QueueTag struct{}

func (QueueTag) isQueue() {}
