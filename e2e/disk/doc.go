// Package disk tests the lifeboat binary on a disk that fills, and on a store file that is damaged. It needs root.
package disk
