package main

var olderCalls []uint32
