package xrd

import (
	"strings"

	"lifeboat/internal/config"
	"lifeboat/internal/reason"
)

// Imported is xrd-ha-app's settings as a lifeboat.yaml.
type Imported struct {
	Config string `json:"config"`
	// Warnings need attention. Differences are what the same settings do otherwise here.
	Warnings    []reason.Reason `json:"warnings"`
	Differences []reason.Reason `json:"differences"`
}

// Import translates a config file. It does not contact AWS.
func Import(path string) (Imported, error) {
	r, err := Load(path)
	if err != nil {
		return Imported{}, err
	}
	c := config.Default()
	c.Router = r
	imported := Imported{Config: string(config.Marshal(c)), Warnings: []reason.Reason{}, Differences: []reason.Reason{
		reason.New("retries", "a failed call is tried again at once, whatever AWS_MAX_ATTEMPTS and AWS_RETRY_MODE say"),
		reason.New("start", "if EC2 or the instance's metadata does not answer at the start, `lifeboat run` listens and keeps asking; it does not exit"),
		reason.New("log", "the log has Lifeboat's format and words").Fix("use `lifeboat as xrd-ha-app` if something searches it"),
		reason.New("metrics", "health and metrics are served on %s", c.Metrics),
	}}
	for _, p := range c.Validate() {
		if strings.HasPrefix(p.Key, "router") {
			imported.Warnings = append(imported.Warnings, reason.New("refused", "`lifeboat run` will refuse %s: %s", p.Key, p.Cause).Fix("%s", p.Remedy))
		}
	}
	return imported, nil
}
