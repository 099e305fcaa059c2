// Package provision tests the provision role as a client sees it, with the real binary,
// etcd, dnsmasq and QEMU in network namespaces. The tests need root and the tag e2e.
package provision
