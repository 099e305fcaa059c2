import { h } from './dom.js';
import { age, ago, badge, between, clock, count, empty, feedNote, hostButton, hostTone, moves, prose, remedy, row, section, some, spaced, table, why } from './parts.js';
import { feed, state } from './state.js';

const PHASES = ['suspect', 'fencing', 'fenced', 'moving', 'moved', 'rejoining', 'healthy'];

// A recovery can go back, so a phase's time is that of the last time it was entered.
function timeline(incident, now) {
  const entered = new Map();
  incident?.steps.forEach((s, i, all) => s.phase !== all[i - 1]?.phase && entered.set(s.phase, s.at));
  return h('ol.phases', PHASES.map((phase, i) => {
    const ahead = i - PHASES.indexOf(now);
    const at = ahead <= 0 && entered.get(phase);
    const kind = ahead > 0 || (ahead < 0 && incident && !at) ? 'todo' : ahead < 0 || phase === 'healthy' ? 'done' : 'now';
    return h(`li.${kind}`, { 'aria-current': ahead === 0 && 'step' }, h('b', phase), h('span', at ? `+${between(incident.opened, at)}` : '\u00a0'));
  }));
}

const steps = (incident) => table(['Time', 'After', 'What happened'], (incident.steps ?? []).map((s, i) =>
  row(i, h('span.dim', clock(s.at)), h('span.dim', `+${between(incident.opened, s.at)}`), [s.phase && h('b', `${s.phase} `), prose(s.text), remedy(s)])));

function live(host, rows) {
  const incident = feed('incidents').data?.compute.find((i) => i.id === host.incident);
  const tone = host.why?.remedy ? 'bad' : hostTone(host);
  return h(`article.card.incident.${tone}`, { 'data-key': host.incident },
    h('header', h('h3', hostButton(host.name)), badge(tone, host.state),
      h('span.dim', [host.domain, incident && `fell silent at ${clock(incident.opened)}, ${age(incident.opened)} ago`].filter(Boolean).join(' · ')),
      h('code.end', host.incident)),
    h('.split',
      h('', timeline(incident, host.state),
        h('.now', why(host.why), host.next !== 'wait' && host.next && h('p.dim', `Next: ${host.next}`)),
        incident && h('details', h('summary', `All ${count(incident.steps.length, 'step')}`), steps(incident))),
      moves(host.incident, host.servers, rows)));
}

export function liveIncidents() {
  const open = state.status.compute?.hosts.filter((host) => host.incident) ?? [];
  open.sort((a, b) => Boolean(b.why?.remedy) - Boolean(a.why?.remedy));
  const rows = open.length > 2 ? 0 : 6;
  return open.length > 0 && section('incidents', 'Live incidents', null,
    feed('incidents').error && feedNote(feed('incidents')), some('incidents', open, 4, (shown) => shown.map((host) => live(host, rows)), 20));
}

const past = (i) => h('details', { 'data-key': i.id },
  h('summary', spaced(h('b', i.host ?? i.subject), ago(i.opened)),
    h('span.line', i.outcome ?? i.steps.at(-1)?.text, i.closed && `; took ${between(i.opened, i.closed)}`, i.dry_run && ' (dry run)')),
  i.host && timeline(i, i.phase), steps(i), moves(i.id, i.servers, 6));

export function history() {
  const { data } = feed('incidents');
  const all = data ? [...data.compute.filter((i) => i.closed), ...data.router, ...data.provision] : [];
  all.sort((a, b) => Date.parse(b.opened) - Date.parse(a.opened));
  return section('history', 'Past incidents', null, feedNote(feed('incidents')),
    all.length ? some('history', all, 5, (shown) => h('.card.list', shown.map(past))) : data && empty('None on record.'));
}

function job(j) {
  const [tone, word] = !j.closed ? ['busy', 'running'] : j.done ? ['good', 'done'] : j.cancelled_by ? ['idle', 'cancelled'] : ['warn', 'not done'];
  return h('details', { 'data-key': j.id, open: !j.closed },
    h('summary', spaced(badge(tone, word), h('b', `${j.kind} ${j.subject ?? ''}`), h('span.dim', `by ${j.by}`), ago(j.opened))),
    why(j.why), moves(j.id, j.servers, 5));
}

export function jobs() {
  const { jobs: open, displaced } = state.status.compute;
  const all = [...open, ...(feed('jobs').data ?? []).filter((j) => j.closed && !open.some((o) => o.id === j.id))];
  const away = (d) => row(d.server_id, d.name, d.host, d.home, prose(d.why?.text));
  return section('jobs', 'Jobs', null, feed('jobs').error && feedNote(feed('jobs')),
    all.length ? some('jobs', all, 5, (shown) => h('.card.list', shown.map(job))) : empty('No drain, move or heal has run.'),
    displaced.length > 0 && h('.card.list', h('details', h('summary', `${count(displaced.length, 'server')} outside the home domain`),
      some('displaced', displaced, 10, (shown) => table(['Server', 'On', 'Home', 'Waits for'], shown.map(away))))));
}

export function audit() {
  const { data } = feed('audit');
  const tones = { done: 'good', started: 'busy', failed: 'bad' };
  const entry = (e) => h('details', { 'data-key': e.id },
    h('summary', spaced(badge(tones[e.outcome] ?? 'warn', e.outcome), h('b', e.action.replace(/^POST \/v1\//, '')), h('span.dim', `by ${e.by}`), ago(e.at))),
    e.request && h('p', h('code', e.request)), e.error && h('p', e.error), h('p.dim', `From ${e.from} to ${e.node} at ${clock(e.at)}`));
  return section('audit', 'Operators’ requests', null, feedNote(feed('audit')),
    data?.length ? some('audit', data, 5, (shown) => h('.card.list', shown.map(entry))) : data && empty('None on record.'));
}
