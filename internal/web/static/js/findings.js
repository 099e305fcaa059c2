import { h } from './dom.js';
import { age, badge, count, empty, feedNote, format, names, prose, remedy, section, serverName, some, upper } from './parts.js';
import { feed } from './state.js';

function finding(f) {
  const key = `${f.role} ${f.code} ${f.text}`;
  const subject = (s) => h('li', serverName(s.name, s.id), s.host && h('span.dim', ` on ${s.host}`), s.detail && `: ${s.detail}`);
  const unlisted = f.count - f.subjects.length;
  return h(`li.${f.severity === 'trouble' ? 'warn' : 'idle'}`, { 'data-key': key },
    h('p', badge(f.severity === 'trouble' ? 'warn' : 'idle', f.severity), ' ',
      f.count ? [h('b', f.count === 1 ? f.subjects[0].name : count(f.count, f.kind)), ': ', prose(f.text)] : prose(upper(f.text))),
    remedy(f),
    f.count === 1 && f.subjects[0].detail && h('p.dim', f.subjects[0].detail),
    f.count > 1 && h('details',
      h('summary', `${names(f.subjects.slice(0, 3).map((s) => s.name))}${f.count > 3 ? ', …' : ''}`),
      some(key, f.subjects, 20, (shown) => h('ul', shown.map(subject))),
      unlisted > 0 && h('p.dim', prose(`${format(unlisted)} more are listed by \`lifeboat check\`.`))));
}

export const listed = (report) => [...report.findings, ...(report.compute?.advice ?? [])];

export function findings() {
  const { data } = feed('check');
  const body = () => {
    if (!data.at) return empty('No check has finished yet.');
    if (!listed(data).length) return empty('The last check found nothing.');
    return some('findings', listed(data), 5, (shown) => h('ul.card.causes', shown.map(finding)));
  };
  return section('findings', 'Findings', data?.at && h('span.dim', `checked ${age(data.at)} ago`), feedNote(feed('check')), data && body());
}
