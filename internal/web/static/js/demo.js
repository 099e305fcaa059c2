// The only part of the page that changes anything. A real daemon has no such routes.
import { call } from './api.js';
import { h } from './dom.js';
import { change, feed, state } from './state.js';

async function cause(fault, host) {
  change({ host: '' });
  try {
    await call('demo', { fault: fault.name, host });
    change({ broke: { at: Date.now(), text: fault.expect } });
  } catch (e) {
    change({ broke: { at: Date.now(), text: `Refused: ${e.message}` } });
  }
}

const buttons = (which, host) => (feed('demo').data ?? []).filter(which).map((f) =>
  h('button', { 'data-fault': f.name, title: f.expect, onclick: () => cause(f, host()) }, f.label));

export const demoButtons = (host) => buttons((f) => f.on_host, () => host);

export function demoBar() {
  const all = state.status.compute.hosts.map((host) => host.name).sort();
  return h('aside.demo', { 'aria-label': 'Simulated cloud' },
    h('.row', h('b', 'Simulated cloud'),
      h('select', { id: 'victim', 'aria-label': 'Host to break' }, all.map((name, i) => h('option', { selected: i === 1 }, name))),
      buttons(() => true, () => document.getElementById('victim').value)),
    h('p.dim', { role: 'status' }, state.broke?.text ?? 'The controller is the real one. Choose a host and break it.'));
}
