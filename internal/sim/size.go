package sim

import (
	"maps"

	"lifeboat/internal/compute/inventory"
)

// Placement's names for the classes that every host has.
const (
	classVCPU   = "VCPU"
	classMemory = "MEMORY_MB"
	classDisk   = "DISK_GB"
)

// size is an amount of each resource class. Only a loaded world has others than the first three.
type size struct {
	vcpus, ram, disk int64
	others           inventory.Resources // never changed in place
}

func sizeOf(amounts inventory.Resources) size {
	s := size{vcpus: amounts[classVCPU], ram: amounts[classMemory], disk: amounts[classDisk]}
	for class, amount := range amounts {
		if class != classVCPU && class != classMemory && class != classDisk {
			s = s.add(size{others: inventory.Resources{class: amount}}, 1)
		}
	}
	return s
}

func (a size) of(class string) int64 {
	switch class {
	case classVCPU:
		return a.vcpus
	case classMemory:
		return a.ram
	case classDisk:
		return a.disk
	}
	return a.others[class]
}

func (a size) add(b size, times int64) size {
	sum := size{a.vcpus + times*b.vcpus, a.ram + times*b.ram, a.disk + times*b.disk, a.others}
	if len(b.others) > 0 {
		sum.others = inventory.Resources{}
		maps.Copy(sum.others, a.others)
		for class, amount := range b.others {
			sum.others[class] += times * amount
		}
	}
	return sum
}

func (a size) minus(b size) size { return a.add(b, -1) }

// holds ignores a class that b does not ask for: a host can be overdrawn on it.
func (a size) holds(b size) bool {
	enough := func(free, wanted int64) bool { return wanted <= 0 || free >= wanted }
	if !enough(a.vcpus, b.vcpus) || !enough(a.ram, b.ram) || !enough(a.disk, b.disk) {
		return false
	}
	for class, amount := range b.others {
		if !enough(a.others[class], amount) {
			return false
		}
	}
	return true
}
