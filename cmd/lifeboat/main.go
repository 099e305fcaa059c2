// Lifeboat keeps workloads running when the machine under them fails.
package main

import (
	"os"

	"lifeboat/internal/cli"
)

func main() {
	os.Exit(cli.Main(cli.Args(os.Args), os.Stdin, os.Stdout, os.Stderr))
}
