import { h } from './dom.js';
import { age, badge, count, empty, feedNote, format, names, prose, remedy, section, some, upper } from './parts.js';
import { feed } from './state.js';

function finding(f) {
  const key = `${f.role} ${f.code} ${f.text}`;
  const subject = (s) => h('li', h('span.name', { title: s.id }, s.name), s.host && h('span.dim', ` on ${s.host}`), s.detail && `: ${s.detail}`);
  const unlisted = f.count - f.subjects.length;
  return h(`li.${f.severity === 'trouble' ? 'warn' : 'idle'}`, { 'data-key': key },
    h('p', badge(f.severity === 'trouble' ? 'warn' : 'idle', f.severity), ' ', prose(upper(f.text))), remedy(f),
    f.subjects.length > 0 && h('details',
      h('summary', `${count(f.count, f.kind)}: ${names(f.subjects.slice(0, 3).map((s) => s.name))}${f.count > 3 ? ', …' : ''}`),
      some(key, f.subjects, 20, (shown) => h('ul', shown.map(subject))),
      unlisted > 0 && h('p.dim', prose(`${format(unlisted)} more are listed by \`lifeboat check\`.`))));
}

export function findings() {
  const { data } = feed('check');
  const body = () => {
    if (!data.at) return empty('No check has finished yet.');
    if (!data.findings.length) return empty('The last check found nothing.');
    return some('findings', data.findings, 5, (shown) => h('ul.card.causes', shown.map(finding)));
  };
  return section('findings', 'Findings', data?.at && h('span.dim', `checked ${age(data.at)} ago`), feedNote(feed('check')), data && body());
}
