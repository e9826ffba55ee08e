// Tools prints the path of each named program, or of all that the tests need,
// after installing those that are missing.
package main

import (
	"fmt"
	"os"

	"github.com/reverser/reverser/internal/lab/programs"
)

func main() {
	names := os.Args[1:]
	if len(names) == 0 {
		names = programs.Names()
	}
	for _, name := range names {
		path, err := programs.Path(name)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println(path)
	}
}
