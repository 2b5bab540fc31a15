package core

// Queue is a Stream, or something that feeds one. Only embedding [QueueTag]
// satisfies it.
type Queue interface{ isQueue() }

// QueueTag is embedded through an unexported alias, like [Ref].
type QueueTag struct{}

func (QueueTag) isQueue() {}

type queueTag = QueueTag
