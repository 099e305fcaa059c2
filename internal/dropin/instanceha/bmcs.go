package instanceha

import (
	"lifeboat/internal/config"
	"lifeboat/internal/reason"
)

// clusterAddress is for BareMetalHosts outside a pod, where an entry with no address would be dropped as unusable.
const clusterAddress = "https://kubernetes.default.svc"

// ReadBMCs returns the entries of a fencing.yaml alone, under InstanceHA's default settings,
// and a warning for each that cannot be read.
func ReadBMCs(path string) (map[string][]config.Level, []reason.Reason, error) {
	s := &translation{apiServer: clusterAddress}
	if err := s.readKeys("", func(string) string { return "" }); err != nil {
		return nil, nil, err
	}
	s.Warnings = nil // of the missing config.yaml
	err := s.readFencing(path)
	s.warnOfClusterAddress()
	return s.Config.Fencing, s.Warnings, err
}

func (s *translation) warnOfClusterAddress() {
	for _, levels := range s.Config.Fencing {
		if levels[0][0].Address == clusterAddress {
			s.warn(reason.New("bmh-address", "the bmh devices name %s, with no CA", clusterAddress).
				Fix("to run in that cluster, remove their address; to run outside it, set their address and ca_file"))
			return
		}
	}
}
