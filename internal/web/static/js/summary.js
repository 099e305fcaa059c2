// The first screen: how things stand, and what waits for a person.
import { h } from './dom.js';
import { listed } from './findings.js';
import { age, clock, count, format, groupBy, hostTone, names, prose, remedy, section, some, sum, upper } from './parts.js';
import { feed, isStale, state } from './state.js';

const stuck = (m) => m.status === 'failed' || (m.status === 'waiting' && m.reason.remedy);

// Lists [tone, reason, subject] for all that an operator should know of.
function concerns({ warnings, compute, router, provision }) {
  const all = [];
  const add = (tone, reasons, subject) => reasons?.forEach((r) => r?.text && all.push({ tone, r, subject }));
  add('bad', compute?.holds.filter((r) => r.code !== 'starting').map((r) => ({ ...r, text: `fencing is held: ${r.text}` })));
  for (const host of compute?.hosts ?? []) {
    if (host.why?.remedy) add(host.incident || hostTone(host) === 'bad' ? 'bad' : 'warn', [host.why], host.name);
    host.servers?.filter(stuck).forEach((m) => add('bad', [m.reason], m.name));
    add('warn', host.warnings, host.name);
  }
  for (const p of compute?.pauses ?? []) {
    const until = p.until ? `until ${clock(p.until)}` : 'until resumed';
    add('warn', [{ text: `paused by ${p.by} ${age(p.at)} ago, ${until}`, remedy: `run \`lifeboat resume${p.host ? ` ${p.host}` : ''}\` to end it` }], p.host || 'All hosts');
  }
  compute?.jobs.forEach((j) => j.why?.remedy && add('warn', [j.why], `${j.kind} ${j.subject ?? ''}`));
  compute?.crashed.forEach((c) => c.why?.remedy && add('warn', [c.why], c.name));
  compute?.relaxed.forEach((o) => add('warn', [o.trouble], `server group ${o.group_id}`));
  for (const s of router?.sessions ?? []) add('bad', [s.trouble, ...(s.actions ?? []).map((a) => a.trouble)], s.name);
  if (provision && !provision.holder) add('bad', [{ text: 'no node is known to hold the provisioning address' }], provision.address);
  add('bad', provision?.problems, provision?.node);
  provision?.services?.forEach((s) => add('warn', [s.problem], s.name));
  warnings?.forEach((r) => add(r.code === 'no-leader' ? 'bad' : 'warn', [r]));
  add('warn', [...(compute?.warnings ?? []), ...(provision?.warnings ?? [])]);
  const causes = [...groupBy(all, (c) => `${c.tone} ${c.r.text} ${c.r.remedy}`).values()];
  return causes.sort((a, b) => (b[0].tone === 'bad') - (a[0].tone === 'bad'));
}

export function assess() {
  const { compute, router, provision, replica } = state.status;
  const causes = concerns(state.status);
  const verdict = (tone, text) => ({ tone, text, causes });
  const hosts = compute?.hosts ?? [];
  const subject = (list) => (list.length === 1 ? list[0].name : count(list.length, 'host'));
  const failed = hosts.filter((host) => host.incident && host.state !== 'suspect');
  const ailing = hosts.filter((host) => ['warn', 'bad'].includes(hostTone(host)));
  const urgent = causes.filter((c) => c[0].tone === 'bad').length;
  if (isStale()) return verdict('idle', 'The present state is unknown');
  if (replica && !compute) return verdict('bad', 'No leader can be reached');
  if (failed.length && compute.dry_run) return verdict('bad', `${subject(failed)} failed. This is a dry run, so nothing is done`);
  if (failed.length && urgent) return verdict('bad', `${subject(failed)} failed, and Lifeboat needs you`);
  if (failed.length && compute.pauses.some((p) => !p.host || failed.some((host) => host.name === p.host))) {
    return verdict('bad', `${subject(failed)} failed, and Lifeboat is paused`);
  }
  if (failed.length) return verdict('busy', `${subject(failed)} failed. Lifeboat is recovering ${failed.length === 1 ? 'it' : 'them'}`);
  if (ailing.length) {
    const text = ailing.length === 1 ? `${ailing[0].name} is ${ailing[0].state}` : `${subject(ailing)} are not healthy`;
    return urgent ? verdict('bad', `${text}, and Lifeboat needs you`) : verdict(ailing.some((host) => hostTone(host) === 'bad') ? 'bad' : 'warn', text);
  }
  if (urgent) return verdict('bad', urgent === 1 ? 'One thing needs you' : `${format(urgent)} things need you`);
  if (compute && !hosts.length) return verdict('warn', 'No compute hosts are known');
  if (compute && !compute.armed) return verdict('warn', 'No host has failed, but none would be fenced');
  const tone = causes.length ? 'warn' : 'good';
  if (!compute) return verdict(tone, provision ? `${provision.holder} holds the provisioning address` : `${count(router.sessions.length, 'router session')} reported`);
  const resting = hosts.filter((host) => hostTone(host) === 'idle').length;
  if (resting) return verdict(tone, `No host has failed; ${format(resting)} ${resting === 1 ? 'is' : 'are'} out of service`);
  return verdict(tone, hosts.length === 1 ? `${hosts[0].name} is healthy` : `All ${count(hosts.length, 'host')} are healthy`);
}

function standing({ compute, router }) {
  if (!compute) return `Node ${state.session.node}${router?.dry_run ? ' · dry run: nothing is moved' : ''}`;
  const armed = compute.dry_run ? 'dry run: nothing is fenced or moved' : compute.armed ? 'fencing armed' : 'fencing NOT armed';
  return [`Leader ${compute.leader} · `, h(compute.armed ? 'span' : 'b', armed), ' · ',
    compute.observed ? `Nova answered ${age(compute.observed)} ago` : 'Nova has not answered yet'];
}

function figures({ hosts }) {
  const figure = (href, value, label) => h('a.figure', { href }, h('b', value), label);
  const report = feed('check').data;
  const tally = report?.compute?.tally;
  const found = report?.at ? listed(report) : [];
  const troubles = found.filter((f) => f.severity === 'trouble').length;
  const down = sum(hosts, (host) => host.servers?.filter((m) => m.was_running && ['queued', 'waiting', 'moving', 'left', 'failed', 'restarting'].includes(m.status)).length);
  return h('.figures',
    figure('#hosts', `${format(hosts.filter((host) => host.state === 'healthy').length)}/${format(hosts.length)}`, 'hosts healthy'),
    hosts.some((host) => host.incident) && figure('#incidents', format(down), down === 1 ? 'server down' : 'servers down'),
    tally && figure('#findings', `${format(tally.protected)}/${format(tally.protected + tally.unprotected)}`, 'servers protected'),
    report?.at && figure('#findings', format(found.length), `${found.length === 1 ? 'finding' : 'findings'}${found.length ? `, ${troubles ? format(troubles) : 'no'} trouble` : ''}`));
}

export const summary = ({ tone, text }) => h(`.verdict.${tone}`, { id: 'verdict' },
  h('', h('h1', text), h('p', isStale() && 'Last known: ', standing(state.status))),
  state.status.compute && figures(state.status.compute));

export function attention({ causes }) {
  const item = (same) => {
    const [{ tone, r }] = same;
    const subjects = names([...new Set(same.map((c) => c.subject).filter(Boolean))]);
    return h(`li.${tone}`, h('p', subjects ? [h('b', subjects), ': ', prose(r.text)] : prose(upper(r.text))), remedy(r));
  };
  return causes.length > 0 && section('attention', 'Needs attention', null, some('causes', causes, 4, (shown) => h('ul.card.causes', shown.map(item))));
}
