// All that the page shows, and the way to change it.

export const state = {
  token: '',
  refusal: '', // why the last token was not taken
  session: null,
  status: null,
  heard: 0, // when status last arrived, by this machine's clock
  pace: 0, // the time expected between two of them
  trouble: '', // why the last request for it failed
  feeds: {}, // incidents, jobs, check, audit and demo, each {data, error}
  typed: {}, // the text of each field
  shown: new Map(), // how much of each long list is unfolded
  host: '', // the one in the sheet
  rehearsal: null,
  broke: null,
};

let draw;
export const onChange = (f) => { draw = f; };

export function change(values) {
  Object.assign(state, values);
  draw();
}

export const feed = (name) => state.feeds[name] ?? {};

// The daemon's clock at its last answer. Ages go by it, so a laptop's wrong clock cannot bend them.
export const daemonTime = () => (state.status.compute ?? state.status.router ?? state.status.provision)?.at;

export const silence = () => Date.now() - state.heard;
export const isStale = () => Boolean(state.status) && (Boolean(state.trouble) || silence() > 2 * state.pace + 5000);
