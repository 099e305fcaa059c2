// Package contract holds the simulator to what a real Nova does. One table of
// stories runs against the simulator (go test) and against the lab (go test
// -tags e2e, with LAB_DIR naming a lab of three or more hosts and default
// settings). Where the two differ, the lab is right.
//
// The lab cannot show a down cell, ironic, vTPM, volumes, shared disks, clock
// skew, a vanished domain or a microversion above 2.93;
// only the simulator's own tests cover those.
package contract
