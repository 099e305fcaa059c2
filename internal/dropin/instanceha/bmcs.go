package instanceha

import (
	"lifeboat/internal/config"
	"lifeboat/internal/reason"
)

// ReadBMCs returns the entries of a fencing.yaml alone, under InstanceHA's default settings,
// and a warning for each that cannot be read. BareMetalHosts are at apiServer.
func ReadBMCs(path, apiServer string) (map[string][]config.Level, []reason.Reason, error) {
	s := &translation{apiServer: apiServer}
	if err := s.readKeys("", func(string) string { return "" }); err != nil {
		return nil, nil, err
	}
	s.Warnings = nil // of the missing config.yaml
	err := s.readFencing(path)
	return s.Config.Fencing, s.Warnings, err
}
