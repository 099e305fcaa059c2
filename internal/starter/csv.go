package starter

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"lifeboat/internal/config"
	"lifeboat/internal/userfile"
)

const (
	maxCSV = 8 << 20
	// headerWithin bounds the rows of titles above the header.
	headerWithin = 20
	maxProblems  = 20
)

type column int

const (
	colHost column = iota
	colAddress
	colPort
	colAgent
	colUsername
	colPassword
	colPasswordFile
	colSystem
)

// headings are each column's names, in letters only. Other columns are ignored.
var headings = [...][]string{
	colHost:         {"host", "hostname", "name", "node", "server"},
	colAddress:      {"address", "bmc", "bmcaddress", "bmcip", "ipmiaddress", "ipmiip", "ipaddr", "ipaddress", "ip"},
	colPort:         {"port", "bmcport", "ipport"},
	colAgent:        {"agent", "protocol"},
	colUsername:     {"username", "user", "login", "bmcuser", "bmcusername"},
	colPassword:     {"password", "passwd", "bmcpassword"},
	colPasswordFile: {"passwordfile"},
	colSystem:       {"system", "systemid"},
}

// sheet reads the rows below a header. No problem quotes a cell: any may be a password.
type sheet struct {
	*csv.Reader
	path     string
	at       map[column]int
	width    int
	problems config.Problems
}

func (s *sheet) problem(line int, cause, remedy string) {
	s.problems = append(s.problems, config.Problem{File: s.path, Line: line, Cause: cause, Remedy: remedy})
}

// findHeader reads up to the first row that names a host and an address column.
func (s *sheet) findHeader() bool {
	for range headerWithin {
		row, err := s.Read()
		if err != nil {
			continue
		}
		line, _ := s.FieldPos(0)
		s.at, s.width, s.problems = map[column]int{}, len(row), nil
		for i, cell := range row {
			name := strings.Join(strings.FieldsFunc(strings.ToLower(cell), func(r rune) bool { return !unicode.IsLetter(r) }), "")
			if c := column(slices.IndexFunc(headings[:], func(names []string) bool { return slices.Contains(names, name) })); c >= 0 {
				if first, twice := s.at[c]; twice {
					s.problem(line, fmt.Sprintf("columns %d and %d could each be the %s", first+1, i+1, headings[c][0]), "rename the one that is not")
				}
				s.at[c] = i
			}
		}
		if s.has(colHost) && s.has(colAddress) {
			if !s.has(colUsername) || !s.has(colPassword) && !s.has(colPasswordFile) {
				s.problem(line, "the header lacks the BMCs' login", "add the columns username and password, or username and password_file")
			}
			return true
		}
	}
	return false
}

func (s *sheet) has(c column) bool {
	_, ok := s.at[c]
	return ok
}

// readCSV returns a device for each row. Its error is config.Problems.
func readCSV(path string) (map[string][]config.Level, error) {
	data, err := userfile.Read(path, maxCSV)
	if err == nil {
		data, _, err = transform.Bytes(textunicode.BOMOverride(textunicode.UTF8.NewDecoder()), data)
	}
	if err != nil {
		return nil, config.Problems{{File: path, Cause: err.Error(), Remedy: "name a readable CSV file"}}
	}
	// Spreadsheets on a Mac may end lines with CR alone.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	// A spreadsheet's separator follows its language.
	for _, separator := range ",;\t" {
		s := &sheet{Reader: csv.NewReader(strings.NewReader(text)), path: path}
		s.Comma, s.FieldsPerRecord, s.TrimLeadingSpace = separator, -1, separator != '\t'
		if s.findHeader() {
			return s.devices()
		}
	}
	return nil, config.Problems{{File: path, Cause: "no row names the columns",
		Remedy: "save it as CSV UTF-8, with the header host,address,username,password and commas, semicolons or tabs between cells"}}
}

func (s *sheet) devices() (map[string][]config.Level, error) {
	if len(s.problems) > 0 {
		return nil, s.problems
	}
	devices, lines := map[string][]config.Level{}, map[string]int{}
	for len(s.problems) < maxProblems {
		row, err := s.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			s.problem(bad.StartLine, bad.Err.Error(), `put the cell in quotes, and write each quote in it as ""`)
			continue
		}
		line, _ := s.FieldPos(0)
		host, device, ok := s.device(line, row)
		if first := lines[strings.ToLower(host)]; ok && first > 0 {
			s.problem(line, fmt.Sprintf("the host is on line %d too", first), "keep one row for each host")
		} else if ok {
			devices[host], lines[strings.ToLower(host)] = []config.Level{{device}}, line
		}
	}
	if len(devices)+len(s.problems) == 0 {
		s.problem(0, "no row lists a BMC", "add a row for each host below the header")
	}
	return devices, s.problems.Err()
}

func (s *sheet) device(line int, row []string) (host string, d config.Device, ok bool) {
	var cells [len(headings)]string
	for c, i := range s.at {
		if i < len(row) {
			cells[c] = strings.TrimSpace(row[i])
		}
	}
	host, all := cells[colHost], strings.Join(cells[:], "")
	d = config.Device{Address: withPort(cells[colAddress], strings.TrimSuffix(cells[colPort], ".0")), Username: cells[colUsername], Password: config.Secret(cells[colPassword]), System: cells[colSystem]}
	if file := cells[colPasswordFile]; file != "" {
		if d.PasswordFile = file; !filepath.IsAbs(file) {
			d.PasswordFile, _ = filepath.Abs(filepath.Join(filepath.Dir(s.path), file)) // left empty, it is reported as missing
		}
	}
	if d.Agent = "ipmi"; strings.Contains(d.Address, "://") {
		d.Agent = "redfish"
	}
	d.Agent = cmp.Or(strings.ToLower(cells[colAgent]), d.Agent)
	switch {
	case all == host, strings.HasPrefix(host, "#"): // a blank row, a note, or a host with no BMC
	case len(row) > s.width && strings.TrimSpace(strings.Join(row[s.width:], "")) != "":
		s.problem(line, "the row has more cells than the header", "put a cell that holds the separator in quotes")
	case strings.ContainsFunc(all, func(r rune) bool { return r == unicode.ReplacementChar || unicode.IsControl(r) }):
		s.problem(line, "a cell holds a line break or other control character, or is not UTF-8", "retype it, and save the file as CSV UTF-8")
	case !userfile.IsName(host):
		s.problem(line, "the host cell is not a host's name", "use a name that `openstack compute service list` shows")
	case d.Agent != "ipmi" && d.Agent != "redfish":
		s.problem(line, "the agent is neither ipmi nor redfish", "correct it, or remove the row and add the device to the config by hand")
	case cells[colAddress] == "" || d.Username == "" || d.Password == "" && d.PasswordFile == "":
		s.problem(line, "the row lacks its address, username or password", "fill it in, or remove the row")
	default:
		return host, d, true
	}
	return "", d, false
}

// withPort adds a port to an address or URL. With two ports, the device refuses the result.
func withPort(address, port string) string {
	if port == "" {
		return address
	}
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		u.Host += ":" + port
		return u.String()
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), port)
}
