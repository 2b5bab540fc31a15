// This program does not use purecuda. With the tag dynamic, it links purego and so needs a loader.
package main

func main() {}
