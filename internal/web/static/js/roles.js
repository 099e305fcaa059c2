// The router and provision roles.
import { h } from './dom.js';
import { age, badge, empty, facts, names, prose, row, section, some, table } from './parts.js';

function action(a) {
  const where = a.here ? 'here' : a.holder ? `at ${a.holder}` : a.checked ? 'not here' : 'not checked';
  const tone = a.trouble ? 'bad' : { held: 'good', writing: 'busy', written: 'busy' }[a.phase] ?? 'idle';
  return h('p', badge(tone, a.phase), ` ${a.action} `, h('span.dim', where));
}

export function router({ sessions, unlisted }) {
  const line = (s) => row(s.name, h('b', s.name), badge({ master: 'good', backup: 'idle' }[s.state] ?? 'bad', s.state),
    Date.parse(s.since) > 0 && age(s.since), s.source, s.actions?.map(action));
  return section('router', 'Router sessions', null,
    some('sessions', sessions, 20, (shown) => h('.card', table(['Session', 'State', 'For', 'Source', 'Actions'], shown.map(line)))),
    unlisted.length > 0 && empty(`Reported, but in no group: ${names(unlisted)}`));
}

export function provision(p) {
  const service = (s) => row(`${s.kind} ${s.name}`, h('b', s.name), badge(s.up ? 'good' : 'bad', s.up ? 'up' : 'down'), prose(s.problem?.text ?? s.detail));
  return section('provision', 'Provisioning address', null, h('.card',
    facts({
      Address: h('code', p.address),
      Holder: p.holder ? [badge('good', p.holder), h('span.dim', ` term ${p.term}`)] : badge('bad', 'nobody'),
      'This node': `${p.node}, ${p.state} for ${age(p.since)}${p.interface ? `, on ${p.interface}` : ''}`,
    }),
    p.services?.length > 0 && table(['Service', 'State', 'Detail'], p.services.map(service))));
}
