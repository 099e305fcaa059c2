import { demoButtons } from './demo.js';
import { h } from './dom.js';
import { age, badge, bar, count, empty, facts, field, format, groupBy, hostButton, hostTone, section, some, span, sum, TONES, why } from './parts.js';
import { rehearse } from './rehearse.js';
import { change, feed, isStale, state } from './state.js';

const collator = new Intl.Collator('en', { numeric: true });
const rank = (host) => TONES.indexOf(hostTone(host));
const domainOf = (host) => host.domain ?? '';

// Sorting 5,000 hosts is done once for each status, and not at each key press.
function memo(make) {
  const made = new WeakMap();
  return (from) => made.get(from) ?? made.set(from, make(from)).get(from);
}

const arranged = memo((hosts) =>
  [...groupBy(hosts.toSorted((a, b) => rank(a) - rank(b) || collator.compare(a.name, b.name)), domainOf)]
    .sort(([a, [worstOfA]], [b, [worstOfB]]) => rank(worstOfA) - rank(worstOfB) || collator.compare(a, b)));

const NO_CHECK = { hosts: [], domains: [] };
const indexed = memo(({ hosts, domains }) => ({
  hosts: new Map(hosts.map((host) => [host.name, host])),
  domains: new Map(domains.map((d) => [d.name, d])),
  most: hosts.reduce((most, host) => Math.max(most, host.free?.MEMORY_MB ?? 0), 0),
}));
const checked = () => indexed(feed('check').data?.compute ?? NO_CHECK);

// The check may be minutes old, so a host that has since left service shows no room.
const free = (host) => (hostTone(host) === 'good' ? checked().hosts.get(host.name)?.free : undefined);
const memory = (mib) => (mib >= 10 << 20 ? `${format(Math.floor(mib / 2 ** 20))} TiB` : `${format(Math.floor(mib / 1024))} GiB`);
const room = (r) => `${format(r.VCPU ?? 0)} vCPU · ${memory(r.MEMORY_MB ?? 0)}`;

function hostRow(host) {
  const r = free(host);
  const mib = Math.max(r?.MEMORY_MB ?? 0, 0);
  return h('li', { 'data-key': host.name },
    hostButton(host.name), badge(hostTone(host), host.state),
    host.condition && h('span.tag', host.condition), !host.protected && host.state === 'healthy' && h('span.tag.warn', 'unprotected'),
    r && h('span.room', room(r), bar([['free', mib], ['rest', checked().most - mib]], `${memory(mib)} free`)));
}

function loss(d) {
  if (!d) return null;
  const [tone, text] = d.down || d.stranded ? ['warn', `Losing it strands ${count(d.down || d.stranded, 'server')}`]
    : d.unsure ? ['warn', `Losing it may strand ${count(d.unsure, 'server')}`]
    : d.held ? ['idle', 'Losing it would wait for an operator'] : ['good', 'Its protected servers fit elsewhere'];
  return h('footer', h(`span.mark.${tone}`, { title: d.held?.text }, text),
    h('button.link', { 'aria-label': `Rehearse the loss of ${d.name}`, onclick: () => rehearse({ domain: d.name }) }, 'Rehearse'));
}

function domainCard([name, matching, all], first) {
  const rooms = all.map(free).filter(Boolean);
  const total = { VCPU: sum(rooms, (r) => r.VCPU), MEMORY_MB: sum(rooms, (r) => r.MEMORY_MB) };
  const healthy = `${format(all.filter((host) => host.state === 'healthy').length)} of ${format(all.length)} healthy`;
  return h('article.card.domain', { 'data-key': name },
    h('header', h('h3', name || 'No fault domain'), h('span.dim', healthy), rooms.length > 0 && h('span.dim.end', `${room(total)} free`)),
    bar(TONES.map((tone) => [tone, all.filter((host) => hostTone(host) === tone).length]), healthy),
    some(`domain ${name}`, matching, first, (shown) => h('ul', shown.map(hostRow))),
    loss(checked().domains.get(name)));
}

export function hosts() {
  const words = (state.typed.filter ?? '').toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (host) => {
    const text = `${host.name} ${domainOf(host)} ${host.state} ${host.condition ?? ''} ${host.protected ? '' : 'unprotected'}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const domains = arranged(state.status.compute.hosts)
    .map(([name, all]) => [name, words.length ? all.filter(matches) : all, all]).filter(([, matching]) => matching.length);
  const at = feed('check').data?.compute && feed('check').data.at;
  return section('hosts', 'Hosts by fault domain',
    [h('span.dim', words.length ? `${count(sum(domains, ([, matching]) => matching.length), 'host')} found` : at && `free room as of ${age(at)} ago`),
      field('filter', { type: 'search', placeholder: 'Filter by name or state   /', 'aria-label': 'Filter hosts' })],
    domains.length ? some('domains', domains, 6, (shown) => h('.domains', shown.map((d) => domainCard(d, domains.length > 3 ? 5 : 10))), 30)
      : empty(words.length ? 'No host matches.' : 'No compute hosts are known.'));
}

// The contents of the dialog about one host.
export function hostSheet(host) {
  const c = checked().hosts.get(host.name);
  const sign = (name, says) => badge({ alive: 'good', on: 'good', unknown: 'idle' }[says] ?? 'bad', `${name} ${says || 'unknown'}`);
  const detect = (ns) => (ns ? `about ${span(ns / 1e6)}` : 'never');
  const close = () => change({ host: '' });
  return [
    h('header', h('h2', { id: 'sheet-title' }, host.name), badge(hostTone(host), host.state), host.condition && h('span.tag', host.condition),
      h('button.end', { onclick: close }, 'Close')),
    isStale() && h('p.notice.bad', 'Out of date: the daemon is not answering.'),
    h('', why(host.why), host.warnings?.map((r) => h('.notice.warn', why(r)))),
    facts({
      'In this state': Date.parse(host.since) > 0 && age(host.since),
      'Fault domain': host.domain,
      Zone: host.zone !== host.domain && host.zone,
      Witnesses: h('.row', sign('heartbeat', host.witnesses.heartbeat), sign('probe', host.witnesses.probe), sign('power', host.witnesses.power)),
      Lock: host.lock && `by ${host.lock.by} ${age(host.lock.at)} ago${host.lock.note ? `: ${host.lock.note}` : ''}`,
      'Fence device': c && (c.device || 'none'),
      'Free room': free(host) && room(free(host)),
      Servers: c && `${c.tally.protected} protected, ${c.tally.unprotected} unprotected, ${c.tally.excluded} excluded`,
      'If it failed': c?.stranded > 0 && badge('warn', `${count(c.stranded, 'server')} would find no room`),
      'Time to notice': c && `power loss ${detect(c.detect.power_loss_ns)}, hang ${detect(c.detect.hang_ns)}`,
    }),
    h('.row', h('button', { onclick: () => rehearse({ hosts: [host.name] }) }, 'Rehearse its failure')),
    state.session.demo && h('.demo', h('b', 'Simulated cloud'), h('.row', demoButtons(host.name))),
  ];
}
