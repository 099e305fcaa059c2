package keepalived

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"lifeboat/internal/router"
)

var notification = regexp.MustCompile(`^(INSTANCE|GROUP) "(.+)" ([A-Z_]+)(?: \d+)?\s*$`)

// parse returns each instance's last state, since lines pile up while Lifeboat is
// down. The error is about the last line that it could not read.
func parse(lines []byte) (reports []router.Report, err error) {
	for line := range bytes.Lines(lines) {
		parts := notification.FindSubmatch(line)
		switch {
		case len(bytes.TrimSpace(line)) == 0, bytes.HasPrefix(line, []byte("RS ")), bytes.HasPrefix(line, []byte("VS ")):
			continue // a notify_fifo also carries the load balancer's lines
		case parts == nil:
			err = fmt.Errorf("%q is not a VRRP notification", router.Printable(string(bytes.TrimSpace(line))))
			continue
		case string(parts[1]) == "GROUP":
			continue // each of its instances reports too
		}
		report := router.Report{Session: router.SessionID{Instance: router.Printable(string(parts[2]))}}
		switch state := string(parts[3]); state {
		case "MASTER", "MASTER_RX_LOWER_PRI":
			report.State, report.Contested = router.Master, state != "MASTER"
		case "MASTER_PRIORITY":
			report.State = router.Master
		case "DELETED":
			report.State = router.Unknown
		default:
			report.State = router.Backup
		}
		if i := slices.IndexFunc(reports, func(r router.Report) bool { return r.Session == report.Session }); i >= 0 {
			// A master that was something else in between has to claim again.
			report.Contested = report.State == router.Master && (report.Contested || reports[i].Contested || reports[i].State != router.Master)
			reports[i] = report
		} else {
			reports = append(reports, report)
		}
	}
	return reports, err
}
