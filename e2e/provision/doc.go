// Package provision tests the provision role as a client sees it, with the real binary,
// etcd, dnsmasq and QEMU in network namespaces. The tests need root and the tag e2e.
// Each runs in a process of its own, as many at once as -parallel says.
package provision
