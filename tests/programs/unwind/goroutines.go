// Keeps one goroutine blocked in a system call, and another busy.
package main

import (
	"fmt"
	"os"
	"runtime"
)

//go:noinline
func fib(n int) int {
	if n < 2 {
		return n
	}
	return fib(n-1) + fib(n-2)
}

//go:noinline
func read() {
	runtime.LockOSThread()
	fmt.Println("ready")
	os.Stdin.Read(make([]byte, 1))
}

func main() {
	go read()
	for {
		_ = make([]int, 1000+fib(20))
	}
}
