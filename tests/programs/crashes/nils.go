// Recovers from many a SIGSEGV, and with an argument not from the last.
package main

import (
	"fmt"
	"os"
)

var nothing *int

func survive() (count int) {
	defer func() {
		if recover() != nil {
			count = 1
		}
	}()
	return *nothing
}

func main() {
	count := 0
	for i := 0; i < 1000; i++ {
		count += survive()
	}
	fmt.Println("survived", count)
	if len(os.Args) > 1 {
		*nothing = 1
	}
}
