package main

var legacyBlockedCalls []blockedCall
