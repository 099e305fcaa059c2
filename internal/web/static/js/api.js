import { change, feed, state } from './state.js';

const POLL = 1000;
const WAIT = 20000; // beyond the daemon's own timeout, which can say more

// The token lives for as long as the tab. It is no cookie, so no other site can make the browser send it.
export function useToken(token, refusal = '') {
  token ? sessionStorage.setItem('token', token) : sessionStorage.removeItem('token');
  change({ token, refusal, session: null, status: null, trouble: '', feeds: {}, typed: {}, host: '', rehearsal: null });
  if (token) poll(++generation);
  else generation++;
}

let generation = 0;

export async function call(path, body, wait = WAIT) {
  const { token } = state;
  let reply;
  let data;
  try {
    reply = await fetch(`v1/${path}`, {
      method: body ? 'POST' : 'GET',
      body: body && JSON.stringify(body),
      headers: { Authorization: `Bearer ${token}` },
      signal: AbortSignal.timeout(wait),
    });
    data = await reply.json();
  } catch {
    throw new Error(reply && !reply.ok ? `something in front of the daemon answered ${reply.status}` : 'the daemon does not answer');
  }
  if (reply.ok) return data;
  if (token === state.token && (reply.status === 401 || (reply.status === 403 && !body))) useToken('', data.error);
  throw new Error(data.error);
}

// What costs the daemon more is read when its mark in the status changes, and otherwise now and then.
const feeds = {
  incidents: {
    path: 'incidents?limit=10',
    every: 30000,
    mark: ({ compute, router, provision }) => [
      compute?.hosts.filter((h) => h.incident).map((h) => [h.incident, h.state, h.why?.code]),
      router?.sessions.map((s) => [s.since, s.actions?.map((a) => a.phase)]),
      provision?.handovers?.[0],
    ],
  },
  jobs: { path: 'jobs?limit=5', every: 60000, when: (s) => s.compute, mark: (s) => s.compute.jobs.map((j) => j.id) },
  check: { path: 'check', every: 30000, mark: () => !feed('check').data?.at && Date.now() },
  audit: { path: 'audit', every: 30000, mark: (s) => [s.compute?.pauses, s.compute?.jobs.length, state.broke] },
  demo: { path: 'demo', every: Infinity, when: () => state.session.demo, mark: () => 0 },
};

async function refresh(name, { path, every, when, mark }) {
  if (when && !when(state.status)) return;
  const own = (state.feeds[name] ??= {});
  const now = JSON.stringify(mark(state.status));
  if (own.busy || (own.mark === now && Date.now() - own.asked < (own.error ? 5000 : every))) return;
  Object.assign(own, { busy: true, mark: now, asked: Date.now() });
  try {
    Object.assign(own, { data: await call(path), error: '' });
  } catch (e) {
    own.error = e.message;
  }
  own.busy = false;
  change({});
}

async function poll(mine) {
  while (mine === generation) {
    const began = performance.now();
    let news;
    try {
      const session = (!state.trouble && state.session) || (await call('session'));
      news = { session, status: await call('status'), heard: Date.now(), trouble: '' };
    } catch (e) {
      news = { trouble: e.message };
    }
    if (mine !== generation) return;
    // A large cloud, or a busy daemon, is asked less often.
    const hosts = (news.status ?? state.status)?.compute?.hosts.length ?? 0;
    const pace = Math.min(POLL + Math.max(hosts * 0.8, 4 * (performance.now() - began)), 10000);
    change({ ...news, pace });
    if (news.status) Object.entries(feeds).forEach(([name, f]) => refresh(name, f));
    await new Promise((wake) => {
      setTimeout(wake, pace);
      document.onvisibilitychange = wake; // a hidden tab's timers are slowed
    });
  }
}
