package bmc

import (
	"net/http"
	"strconv"
)

// Identity is what a BMC tells of its machine. By default it tells nothing.
type Identity struct {
	UUID         string   `json:",omitempty"`
	SerialNumber string   `json:",omitempty"`
	HostName     string   `json:",omitempty"`
	MACs         []string `json:"-"`
}

// SetIdentity replaces what the BMC tells.
func (b *BMC) SetIdentity(id Identity) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.told = id
}

func (b *BMC) identity() Identity {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.told
}

func (b *BMC) serveNICs(w http.ResponseWriter, r *http.Request) {
	nics := struct{ Members []link }{[]link{}}
	for i := range b.identity().MACs {
		nics.Members = append(nics.Members, link{r.URL.Path + "/" + strconv.Itoa(i)})
	}
	write(w, http.StatusOK, nics)
}

func (b *BMC) serveNIC(w http.ResponseWriter, r *http.Request) {
	macs := b.identity().MACs
	n, err := strconv.Atoi(r.PathValue("nic"))
	if err != nil || n < 0 || n >= len(macs) {
		notFound.write(w)
		return
	}
	write(w, http.StatusOK, struct{ MACAddress string }{macs[n]})
}
