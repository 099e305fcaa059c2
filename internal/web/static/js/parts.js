// Pieces that several sections use.
import { h } from './dom.js';
import { change, daemonTime, state } from './state.js';

const number = new Intl.NumberFormat('en');
export const format = (n) => number.format(n);
export const count = (n, noun) => `${format(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);
export const upper = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function span(ms) {
  const s = Math.max(0, Math.round(ms / 1000));
  const two = (large, unit, small, smallUnit) => `${large}${unit}${small ? ` ${small}${smallUnit}` : ''}`;
  if (s < 60) return `${s}s`;
  if (s < 3600) return two(Math.floor(s / 60), 'm', s % 60, 's');
  if (s < 86400) return two(Math.floor(s / 3600), 'h', Math.floor(s / 60) % 60, 'm');
  return two(Math.floor(s / 86400), 'd', Math.floor(s / 3600) % 24, 'h');
}

export function between(from, to) {
  const ms = Math.max(0, Date.parse(to) - Date.parse(from));
  if (ms > 0 && ms < 100) return `${ms}ms`;
  return ms < 9950 ? `${(ms / 1000).toFixed(1)}s` : span(ms);
}

export const age = (at) => span((Date.parse(daemonTime()) || state.heard) - Date.parse(at));
export const clock = (at) => `${new Date(at).toISOString().slice(11, 19)} UTC`;
export const ago = (at) => h('time.dim', { datetime: at, title: at }, `${age(at)} ago`);

// A tone is good, busy, warn, bad or idle. Each has a shape as well as a colour.
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

// Sets commands in `backticks` as code, which one click selects. A server's name can have backticks too, so nothing that a shell would act on passes.
export const prose = (text) => (text ?? '').split(/`((?:lifeboat|openstack) [\w .,:=/@-]+)`/).map((part, i) => (i % 2 ? h('code', part) : part));
export const spaced = (...parts) => parts.flatMap((part) => [part, ' ']);
export const serverName = (name, id) => h('span.name', { title: id ? `${name} (${id})` : name }, name);
export const remedy = (r) => r?.remedy && h('p.remedy', h('b', 'Remedy '), prose(r.remedy), r.code && ` [${r.code}]`);
export const why = (r) => r?.text && [h('p', prose(upper(r.text))), remedy(r)];
export const empty = (...text) => h('p.empty', text);

export const section = (id, title, aside, ...body) =>
  h('section', { id, 'aria-labelledby': `${id}-title` }, h('header', h('h2', { id: `${id}-title` }, title), aside), body);

// Says that a section has old data, or none yet.
export const feedNote = ({ data, error }) =>
  error ? h('p.notice.warn', `${data ? 'Out of date' : 'Cannot be read'}: ${error}`) : !data && empty('Loading…');

export const table = (head, rows) =>
  h('.scroll', h('table', h('thead', h('tr', head.map((text) => h('th', { scope: 'col' }, text)))), h('tbody', rows)));
export const row = (key, ...cells) => h('tr', { 'data-key': key }, cells.map((cell) => h('td', cell)));
export const facts = (pairs) => h('dl', Object.entries(pairs).map(([name, value]) => value && [h('dt', name), h('dd', value)]));

// Gives wrap the first items, so that the page's size does not follow the cloud's.
export function some(key, items, first, wrap, step = 100) {
  const shown = state.shown.get(key) ?? first;
  const more = items.length - shown;
  const unfold = () => change({ shown: state.shown.set(key, shown + step) });
  return [wrap(items.slice(0, shown)),
    more > 0 && h('button.more', { onclick: unfold }, `Show ${more > step ? `${step} of ` : ''}${format(more)}${shown ? ' more' : ''}`)];
}

// A bar of [tone, amount] parts.
export const bar = (parts, label) =>
  h('.bar', { role: 'img', 'aria-label': label }, parts.map(([tone, n]) => n > 0 && h(`i.${tone}`, { 'data-key': tone, style: `flex-grow: ${n}` })));

export const field = (id, attributes) =>
  h('input', { id, autocomplete: 'off', spellcheck: 'false', value: state.typed[id], ...attributes,
    oninput: (e) => change({ typed: { ...state.typed, [id]: e.target.value } }) });

export const form = (submit, ...body) => h('form', { onsubmit: (e) => { e.preventDefault(); submit(); } }, body);

export const hostButton = (name) => h('button.link', { 'data-host': name, onclick: () => change({ host: name }) }, name);

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    groups.has(key) ? groups.get(key).push(item) : groups.set(key, [item]);
  }
  return groups;
}

export const names = (all, first = 5) =>
  all.slice(0, first).join(', ') + (all.length > first ? ` and ${format(all.length - first)} more` : '');

const hostTones = {
  healthy: 'good', disabled: 'idle', unknown: 'warn', suspect: 'warn', degraded: 'warn', held: 'bad', down: 'bad',
  fencing: 'bad', fenced: 'busy', moving: 'busy', moved: 'busy', rejoining: 'busy',
};
export const hostTone = (host) => (host.state === 'healthy' && host.condition ? 'idle' : hostTones[host.state] ?? 'warn');
export const TONES = ['bad', 'busy', 'warn', 'idle', 'good'];

const moveTones = { failed: 'bad', waiting: 'warn', moving: 'busy', restarting: 'busy', stopping: 'busy', moved: 'good', restarted: 'good' };
const moveTone = (m) => moveTones[m.status] ?? (m.status === 'left' && m.was_running && !m.from ? 'warn' : 'idle');

// The progress and the list of an incident's or a job's servers, trouble first.
export function moves(key, servers, first) {
  if (!servers?.length) return null;
  const rank = (m) => ['bad', 'warn', 'busy', 'idle', 'good'].indexOf(moveTone(m));
  const sorted = servers.toSorted((a, b) => rank(a) - rank(b));
  const tally = [...groupBy(sorted, (m) => m.status)].map(([status, all]) => `${format(all.length)} ${status}`).join(', ');
  const line = (m) => row(m.server_id, serverName(m.name, m.server_id), badge(moveTone(m), m.status),
    [prose(m.reason?.text), remedy(m.reason)]);
  return h('.moves',
    h('.tally', h('b', count(servers.length, 'server')), h('span.dim', tally),
      bar(['good', 'busy', 'warn', 'bad', 'idle'].map((tone) => [tone, servers.filter((m) => moveTone(m) === tone).length]), tally)),
    some(key, sorted, first, (shown) => shown.length > 0 && table(['Server', 'Status', 'Detail'], shown.map(line))));
}
