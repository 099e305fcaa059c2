package sim

import (
	"net/http"
	"strconv"
	"strings"
)

const placementNewest = 39

func (w *World) placementRoutes() []route {
	return []route{
		{"GET " + placementPath + "/allocation_candidates", admins, w.listCandidates},
		{"GET " + placementPath + "/allocations/{id}", admins, w.showAllocations},
	}
}

// classes is an amount of each class as Placement names it.
type classes[T any] struct {
	VCPUs T `json:"VCPU,omitzero"`
	RAM   T `json:"MEMORY_MB,omitzero"`
	Disk  T `json:"DISK_GB,omitzero"`
}

type usage struct {
	Capacity int64 `json:"capacity"`
	Used     int64 `json:"used"`
}

type providerSummary struct {
	Resources classes[usage] `json:"resources"`
	Traits    []string       `json:"traits"`
	Root      string         `json:"root_provider_uuid"`
}

type allocation struct {
	Resources classes[int64] `json:"resources"`
}

func allocationOf(need size) allocation {
	return allocation{classes[int64]{need.vcpus, need.ram, need.disk}}
}

// listCandidates knows nothing of heartbeats, so it offers dead hosts too.
func (w *World) listCandidates(r *request) (reply, error) {
	if r.version < 10 {
		return reply{}, refuse(http.StatusNotFound, "The resource could not be found.")
	}
	var need size
	fields := map[string]*int64{"VCPU": &need.vcpus, "MEMORY_MB": &need.ram, "DISK_GB": &need.disk}
	for resource := range strings.SplitSeq(r.param("resources"), ",") {
		class, amount, _ := strings.Cut(resource, ":")
		n, err := strconv.ParseInt(amount, 10, 64)
		if fields[class] == nil || err != nil || n < 1 {
			return reply{}, refuse(http.StatusBadRequest, "Badly formed resources parameter. Got: %s.", resource)
		}
		*fields[class] = n
	}
	requests, summaries := []object{}, map[string]providerSummary{}
	for _, h := range w.hosts {
		if h.spec.Ironic || !h.free().holds(need) {
			continue
		}
		total, traits := h.capacity, []string{"COMPUTE_NODE"}
		if h.disabledTrait {
			traits = append(traits, "COMPUTE_STATUS_DISABLED")
		}
		summaries[h.nodeID] = providerSummary{
			classes[usage]{usage{total.vcpus, h.used.vcpus}, usage{total.ram, h.used.ram}, usage{total.disk, h.used.disk}}, traits, h.nodeID,
		}
		requests = append(requests, object{"allocations": map[string]allocation{h.nodeID: allocationOf(need)}})
	}
	return found(object{"allocation_requests": requests, "provider_summaries": summaries})
}

// showAllocations has no 404: an unknown consumer holds nothing.
func (w *World) showAllocations(r *request) (reply, error) {
	held := map[string]allocation{}
	if s := w.serverBy[r.PathValue("id")]; s != nil {
		for _, h := range s.allocations {
			held[h.nodeID] = allocationOf(s.demand())
		}
	}
	return found(object{"allocations": held})
}
