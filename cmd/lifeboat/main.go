// Lifeboat keeps workloads running when the machine under them fails.
package main

import (
	"os"
	"time"

	"lifeboat/internal/cli"
)

func main() {
	// Every time that is printed or recorded is UTC. Time.UTC would also drop the monotonic reading.
	time.Local = time.UTC
	os.Exit(cli.Main(cli.Args(os.Args), os.Stdin, os.Stdout, os.Stderr))
}
