package gate

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

const (
	decideChain = "decide"
	metaTime    = expr.MetaKey(30) // NFT_META_TIME_NS
)

// Gate is a connection to nftables, for one goroutine at a time.
type Gate struct {
	conn *nftables.Conn
	// built is the subject whose rules are in place.
	built Subject
	// noEgress is set on a kernel without the netdev egress hook, which came with Linux 5.16.
	// That is settled by the first Open that works.
	noEgress, settled bool
}

// New keeps one connection, since closing one takes the kernel 10 ms.
func New() (*Gate, error) {
	conn, err := nftables.New(nftables.AsLasting())
	return &Gate{conn: conn}, err
}

// Close leaves the rules as they are.
func (g *Gate) Close() error { return g.conn.CloseLasting() }

// Exists reports whether the rules are in place, perhaps from an earlier run.
func (g *Gate) Exists(s Subject) bool {
	_, err := g.conn.ListTableOfFamily(tableName(s), nftables.TableFamilyINet)
	return err == nil
}

// Absent fails if any part of a gate for the address is in place. A kernel that cannot be asked has none.
func Absent(address netip.Addr) error {
	conn, err := nftables.New()
	if err != nil {
		return nil //nolint:nilerr // see above
	}
	tables, _ := conn.ListTables()
	name := tableName(Subject{Address: address})
	families := map[nftables.TableFamily]string{nftables.TableFamilyINet: "inet", nftables.TableFamilyARP: "arp", nftables.TableFamilyNetdev: "netdev"}
	var deletions []string
	for _, t := range tables {
		if t.Name == name && families[t.Family] != "" {
			deletions = append(deletions, "nft delete table "+families[t.Family]+" "+name)
		}
	}
	if len(deletions) == 0 {
		return nil
	}
	return fmt.Errorf("the nftables gate of Lifeboat's provision role blocks %s on this machine; stop that Lifeboat or, if it was killed, run `%s`",
		address, strings.Join(deletions, " && "))
}

// Open lets the subject speak until deadline, and no longer. A deadline that has
// passed shuts the gate. Rules that are missing, as after `nft flush ruleset`, are put back.
func (g *Gate) Open(s Subject, deadline time.Time) error {
	if g.built == s && g.batch(s, deadline, false) == nil {
		return nil
	}
	g.built = Subject{}
	err := g.batch(s, deadline, true)
	if err != nil && !g.settled {
		g.noEgress = true
		err = g.batch(s, deadline, true)
		g.noEgress = err == nil
	}
	if err != nil {
		return fmt.Errorf("set the nftables gate: %w", err)
	}
	g.built, g.settled = s, true
	return nil
}

// Remove deletes the rules. Left behind, they would silence the next owner of the address on this machine.
func (g *Gate) Remove(s Subject) error {
	g.built = Subject{}
	for _, t := range g.tables(s) {
		g.conn.DelTable(g.conn.AddTable(t.Table))
	}
	if err := g.flush(); err != nil {
		return fmt.Errorf("remove the nftables tables %s: %w", tableName(s), err)
	}
	return nil
}

// batch is one transaction.
func (g *Gate) batch(s Subject, deadline time.Time, build bool) error {
	for _, t := range g.tables(s) {
		decide := &nftables.Chain{Table: t.Table, Name: decideChain}
		open := &nftables.Set{Table: t.Table, Name: "open", KeyType: nftables.TypeMark, HasTimeout: true}
		if build {
			g.conn.DelTable(g.conn.AddTable(t.Table))
			g.conn.AddTable(t.Table)
			g.conn.AddChain(decide)
			if err := g.conn.AddSet(open, nil); err != nil {
				return err
			}
			g.addHooks(t)
		}
		// Adding an element again extends nothing, so the set is emptied first.
		g.conn.FlushSet(open)
		g.conn.FlushChain(decide)
		// To the kernel, a timeout under a millisecond means none.
		if left := time.Until(deadline); left >= 2*time.Millisecond {
			if err := g.conn.SetAddElements(open, []nftables.SetElement{{Key: make([]byte, 4), Timeout: left}}); err != nil {
				return err
			}
			g.conn.AddRule(&nftables.Rule{Table: t.Table, Chain: decide, Exprs: acceptUntil(deadline, open)})
		}
		g.conn.AddRule(&nftables.Rule{Table: t.Table, Chain: decide, Exprs: []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}}})
	}
	return g.flush()
}

// flush replaces the connection after a failure, which can leave answers unread.
func (g *Gate) flush() error {
	err := g.conn.Flush()
	if err != nil {
		if fresh, err := New(); err == nil {
			_ = g.Close()
			g.conn = fresh.conn
		}
	}
	return err
}

// acceptUntil asks two clocks. The element's timeout starts only when the kernel
// gets it, which is late if this process was paused; and the wall clock can step back.
func acceptUntil(deadline time.Time, open *nftables.Set) []expr.Any {
	zero := make([]byte, 4)
	return []expr.Any{
		&expr.Meta{Key: metaTime, Register: 1},
		&expr.Byteorder{SourceRegister: 1, DestRegister: 1, Op: expr.ByteorderHton, Len: 8, Size: 8},
		&expr.Cmp{Op: expr.CmpOpLt, Register: 1, Data: binary.BigEndian.AppendUint64(nil, uint64(deadline.UnixNano()))},
		// Any packet's key is zero, the set's one element.
		&expr.Meta{Key: expr.MetaKeyMARK, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: zero, Xor: zero},
		&expr.Lookup{SourceRegister: 1, SetName: open.Name, SetID: open.ID},
		&expr.Verdict{Kind: expr.VerdictAccept},
	}
}

func (g *Gate) addHooks(t table) {
	for _, h := range t.hooks {
		chain := g.conn.AddChain(&nftables.Chain{Table: t.Table, Name: h.name, Type: nftables.ChainTypeFilter,
			Hooknum: h.number, Priority: nftables.ChainPriorityFilter, Device: h.device})
		for _, m := range h.matches {
			g.conn.AddRule(&nftables.Rule{Table: t.Table, Chain: chain,
				Exprs: slices.Concat(m, match{&expr.Verdict{Kind: expr.VerdictGoto, Chain: decideChain}})})
		}
	}
}

type table struct {
	*nftables.Table
	hooks []hook
}

type hook struct {
	name    string
	number  *nftables.ChainHook
	device  string
	matches []match
}

type match = []expr.Any

func tableName(s Subject) string {
	return "lifeboat-" + strings.ReplaceAll(s.Address.String(), ":", ".")
}

// tables lists the rules. The inet and arp tables cover every link, since Linux
// answers for an address on all of them. Only the netdev table also stops packet
// sockets, and so an announcement that is sent late.
func (g *Gate) tables(s Subject) []table {
	named := func(family nftables.TableFamily, hooks ...hook) table {
		return table{&nftables.Table{Name: tableName(s), Family: family}, hooks}
	}
	at := func(offset uint32) match { return payload(expr.PayloadBaseNetworkHeader, offset, s.Address.AsSlice()) }
	arpSender := slices.Concat(payload(expr.PayloadBaseNetworkHeader, 0, []byte{0, 1, 8, 0, 6, 4}), at(14))
	family, source, target, dhcp := meta(expr.MetaKeyNFPROTO, unix.NFPROTO_IPV4), at(12), at(16), uint16(67)
	announcement := slices.Concat(meta(expr.MetaKeyPROTOCOL, 0x08, 0x06), arpSender)
	if s.Address.Is6() {
		family, source, target, dhcp = meta(expr.MetaKeyNFPROTO, unix.NFPROTO_IPV6), at(8), at(24), 547
		announcement = slices.Concat(meta(expr.MetaKeyPROTOCOL, 0x86, 0xdd), source)
	}
	out, in := []match{slices.Concat(family, source)}, []match{slices.Concat(family, target)}
	if s.Boot {
		index := binary.NativeEndian.AppendUint32(nil, uint32(s.LinkIndex))
		leaving, arriving := slices.Concat(family, meta(expr.MetaKeyOIF, index...)), slices.Concat(family, meta(expr.MetaKeyIIF, index...))
		const sourcePort, targetPort, tftp, routerAdvertisement = 0, 2, 69, 134
		// Output matters most: dnsmasq may answer seconds after it was asked.
		out = append(out, slices.Concat(leaving, udp(sourcePort, dhcp)))
		in = append(in, slices.Concat(arriving, udp(targetPort, dhcp)), slices.Concat(arriving, udp(targetPort, tftp)))
		if s.Address.Is6() {
			out = append(out, slices.Concat(leaving, meta(expr.MetaKeyL4PROTO, unix.IPPROTO_ICMPV6),
				payload(expr.PayloadBaseTransportHeader, 0, []byte{routerAdvertisement})))
		}
	}
	all := []table{named(nftables.TableFamilyINet,
		hook{name: "output", number: nftables.ChainHookOutput, matches: out},
		hook{name: "input", number: nftables.ChainHookInput, matches: in})}
	if s.Address.Is4() {
		const arpOut = 1 // NF_ARP_OUT
		all = append(all, named(nftables.TableFamilyARP, hook{name: "output", number: nftables.ChainHookRef(arpOut), matches: []match{arpSender}}))
	}
	if !g.noEgress {
		all = append(all, named(nftables.TableFamilyNetdev,
			hook{name: "egress", number: nftables.ChainHookEgress, device: s.LinkName, matches: []match{announcement}}))
	}
	return all
}

func meta(key expr.MetaKey, value ...byte) match {
	return match{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Register: 1, Data: value}}
}

func payload(base expr.PayloadBase, offset uint32, value []byte) match {
	return match{&expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: uint32(len(value))}, &expr.Cmp{Register: 1, Data: value}}
}

func udp(offset uint32, port uint16) match {
	return slices.Concat(meta(expr.MetaKeyL4PROTO, unix.IPPROTO_UDP),
		payload(expr.PayloadBaseTransportHeader, offset, binary.BigEndian.AppendUint16(nil, port)))
}
