// Waits in a system call, at the end of calls that Go names in different ways.
package main

import (
	"fmt"
	"runtime"
	"syscall"
)

type till struct{ coins int }

//go:noinline
func waitForCustomer() int {
	fmt.Println("ready")
	count, _ := syscall.Read(0, make([]byte, 1)) // @waitForCustomer
	return count
}

func ring() int {
	return waitForCustomer() + 1 // @ring
}

//go:noinline
func (t *till) open() {
	t.coins += ring() // @open
}

func init() {
	runtime.LockOSThread()
}

func main() {
	new(till).open() // @main
}
