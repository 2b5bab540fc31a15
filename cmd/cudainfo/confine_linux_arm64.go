package main

var olderRefusals []refusal
