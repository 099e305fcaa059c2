package config

import (
	"regexp"
	"slices"
	"strings"
)

var (
	socketLine = regexp.MustCompile(`(?mi)^["']?socket["']?[ \t]*:.*$`)
	socketWord = regexp.MustCompile(`(?mi)^[^#\n]*\bsocket\b`)
)

// Socket reads only the socket from a file, or gives the default if path is
// empty. Commands must reach the daemon while its file is half edited.
func Socket(path string) (string, error) {
	socket := Default().Socket
	if path != "" {
		d, data, err := open(path)
		if err != nil {
			return "", err
		}
		if err := d.socket(data, &socket); err != nil {
			return "", err
		}
	}
	var ps Problems
	ps.socket(socket)
	return socket, ps.Err()
}

func (d *decoder) socket(data []byte, to *string) error {
	root := d.document(data)
	if root == nil {
		root = newDecoder(d.file, d.dir).document(socketLine.Find(data))
	}
	var read []value
	if root != nil {
		read = d.section(*root, fields{"socket": d.path(to)})
	}
	// If the file seems to name a socket, the default may be another daemon's.
	if len(read) > 0 || !socketWord.Match(data) {
		d.problems = slices.DeleteFunc(d.problems, func(p Problem) bool { return !strings.EqualFold(p.Key, "socket") })
	} else {
		d.problems = slices.DeleteFunc(d.problems, func(p Problem) bool { return p.Key != "" })
	}
	return d.report()
}
