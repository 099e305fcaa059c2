import { useToken } from './api.js';
import { demoBar } from './demo.js';
import { h, patch, visible } from './dom.js';
import { findings } from './findings.js';
import { hosts, hostSheet } from './hosts.js';
import { audit, history, jobs, liveIncidents } from './incidents.js';
import { clock, empty, field, form, span, upper } from './parts.js';
import { rehearsal } from './rehearse.js';
import { provision, router } from './roles.js';
import { change, isStale, onChange, silence, state } from './state.js';
import { assess, attention, summary } from './summary.js';

const byID = (id) => document.getElementById(id);
const root = document.documentElement;
const isDark = () => (root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches);

function switchTheme() {
  localStorage.setItem('theme', (root.dataset.theme = isDark() ? 'light' : 'dark'));
  change({});
}

function top() {
  const { status, session } = state;
  const links = { hosts: status?.compute, findings: status, rehearsal: status?.compute, jobs: status?.compute,
    router: status?.router, provision: status?.provision, history: status };
  return h('.top', { id: 'top' },
    h('header', h('b.brand', h('img', { src: 'icon.svg', alt: '' }), 'Lifeboat'),
      h('nav', Object.keys(links).map((id) => links[id] && h('a', { href: `#${id}` }, upper(id)))),
      status && h(`span.badge.${isStale() ? 'bad' : 'good'}`, { id: 'fresh' }, isStale() ? 'stale' : 'live'),
      session && h('span.dim.who', { title: `Lifeboat ${session.version}` }, `${session.name} on ${session.node}`),
      h('button', { id: 'theme', onclick: switchTheme }, isDark() ? 'Light' : 'Dark'),
      state.token && h('button', { id: 'leave', onclick: () => useToken('') }, 'Sign out')),
    isStale() && h('p.stale', { id: 'stale' }, h('b', `No fresh data for ${span(silence())}: ${state.trouble || 'the daemon has not answered yet'}.`),
      ` This is how things stood at ${clock(state.heard)}. Trying again.`));
}

function signIn() {
  const submit = () => {
    const token = (state.typed.token ?? '').trim();
    /^[!-~]+$/.test(token) ? useToken(token) : change({ refusal: 'that is not a token; paste the token alone' });
  };
  return h('main.card.gate', { id: 'gate' }, h('h1', 'Sign in'),
    h('p.dim', 'Paste a token from the daemon’s token file, or a Keystone admin’s. A read-only one is enough. It is kept until this tab closes.'),
    state.refusal && h('p.notice.bad', { role: 'alert' }, upper(state.refusal)),
    form(submit, field('token', { type: 'password', 'aria-label': 'Token', autofocus: true }), h('button.main', 'Sign in')));
}

function overview(verdict) {
  const { status } = state;
  return h(isStale() ? 'main.old' : 'main',
    state.session.demo && demoBar(), summary(verdict), attention(verdict), liveIncidents(),
    status.compute && hosts(), status.router && router(status.router), status.provision && provision(status.provision),
    h('.columns', h('', findings(), history()), h('', status.compute && [rehearsal(), jobs()], audit())));
}

function draw() {
  const verdict = state.status && assess();
  const waiting = () => h('main', state.trouble ? h('p.notice.bad', { id: 'stale' }, `No data: ${state.trouble}. Trying again.`) : empty('Asking the daemon…'));
  patch(byID('page'), [top(), !state.token ? signIn() : verdict ? overview(verdict) : waiting()]);

  const sheet = byID('sheet');
  const host = state.host && state.status?.compute?.hosts.find((it) => it.name === state.host);
  patch(sheet, host ? hostSheet(host) : []);
  if (Boolean(host) !== sheet.open) host ? sheet.showModal() : sheet.close();

  const said = verdict ? visible(verdict.text) : '';
  document.title = said ? `${said} · Lifeboat` : 'Lifeboat';
  patch(byID('spoken'), [document.createTextNode(said)]);
}

// Takes a link's token out of the address bar, where it could be copied or seen.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll('+', '%2B')).get('token');
  if (token) {
    window.history.replaceState(null, '', location.pathname);
    useToken(token);
  }
  return token;
}

onChange(draw);
root.dataset.theme = localStorage.getItem('theme') ?? '';
byID('sheet').onclose = (e) => e.target.open || change({ host: '' });
addEventListener('hashchange', takeToken);
addEventListener('keydown', (e) => {
  if (e.key === '/' && !e.ctrlKey && !e.metaKey && !e.target.matches('input') && byID('filter')) {
    e.preventDefault();
    byID('filter').focus();
  }
});
// Staleness must show even while a request hangs.
setInterval(() => isStale() && draw(), 1000);
if (!takeToken()) useToken(sessionStorage.getItem('token') ?? '');
