import { call } from './api.js';
import { h } from './dom.js';
import { ago, badge, count, field, form, format, groupBy, names, prose, remedy, row, section, serverName, some, table, upper, why } from './parts.js';
import { change, state } from './state.js';

// A large cloud's servers take minutes to list.
const WAIT = 30 * 60 * 1000;

export async function rehearse(request) {
  const mine = { subject: request.domain ?? names(request.hosts) };
  change({ host: '', rehearsal: mine, typed: { ...state.typed, victims: request.domain ?? request.hosts.join(' ') } });
  document.getElementById('rehearsal').scrollIntoView();
  document.getElementById('rehearse').focus({ preventScroll: true });
  try {
    mine.result = await call('rehearse', request, WAIT);
  } catch (e) {
    mine.error = e.message;
  }
  change({});
}

function submit() {
  const text = (state.typed.victims ?? '').trim();
  const isDomain = state.status.compute.hosts.some((host) => host.domain === text || host.zone === text);
  rehearse(isDomain ? { domain: text } : { hosts: text.split(/[\s,]+/).filter(Boolean) });
}

// Servers that stay down, one entry for each cause.
const stays = (key, tone, servers) => some(key, [...groupBy(servers, (s) => s.why.text).values()], 5, (causes) => causes.map((same) =>
  h(`.notice.${tone}`, h('p', h('b', names(same.map((s) => s.name), 20)), ': ', prose(same[0].why.text)), remedy(same[0].why))));

function move(m) {
  const notes = [m.estimate && 'Nova chooses; an estimate', m.away && 'outside its home domain', m.rebuilt && 'loses its local disk',
    m.stopped && 'arrives stopped', m.relaxed && `relaxes group ${m.relaxed}`];
  return row(m.server_id, String(m.wave), serverName(m.name, m.server_id), m.host, m.to, notes.filter(Boolean).join('; '));
}

function outcome(subject, r) {
  const unfenced = r.hosts.filter((host) => !host.fenced);
  const verdict = r.down.length ? badge('bad', `${count(r.down.length, 'server')} would stay down`)
    : unfenced.length ? badge('warn', 'no running server is on it') : badge('good', 'every running server would recover');
  return h('.card.rehearsed',
    h('header', h('h3', `If ${subject} failed`), verdict, h('span.dim', `${format(r.moves.length)} would move`), h('span.dim.end', 'inventory of ', ago(r.taken))),
    r.holds.map((hold) => h('.notice.bad', why(hold))),
    some('unfenced', [...groupBy(unfenced, (host) => host.why?.text).values()], 3, (causes) => causes.map((same) =>
      h('.notice.warn', h('p', h('b', names(same.map((host) => host.name))), ' would not be fenced: ', prose(same[0].why?.text)), remedy(same[0].why)))),
    stays('down', 'bad', r.down),
    r.warnings.map((w) => h('.notice.warn', why(w))),
    r.moves.length > 0 && some('rehearsed', r.moves, 10, (shown) => table(['Wave', 'Server', 'From', 'To', 'Notes'], shown.map(move))),
    r.idle.length > 0 && h('details', h('summary.dim', `${count(r.idle.length, 'server')} did not run before`), stays('idle', 'idle', r.idle)),
    r.limits.length > 0 && h('details', h('summary.dim', 'What a rehearsal cannot know'), r.limits.map(why)));
}

export function rehearsal() {
  const { subject, result, error } = state.rehearsal ?? {};
  return section('rehearsal', 'Rehearsal', h('span.dim', 'in a simulator; nothing real is touched'),
    form(submit, field('victims', { required: true, placeholder: 'Hosts, or a fault domain', 'aria-label': 'Hosts or a fault domain to rehearse' }),
      h('button.main', { id: 'rehearse' }, 'Rehearse')),
    h('', { role: 'status' }, result ? outcome(subject, result) : error ? h('p.notice.warn', prose(upper(error)))
      : state.rehearsal && h('p.empty', `Rehearsing the loss of ${subject}…`)));
}
