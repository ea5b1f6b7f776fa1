import { expect, it } from '@jest/globals';
import { NamedStates } from '../../lib/call/named-states.js';

class State {
  readonly changes: number[] = [];

  constructor(readonly name: string) {}

  configure(settings: number) {
    this.changes.push(settings);
  }
}

function statesOf(...names: string[]) {
  const states = new NamedStates<number, State>((name) => new State(name));
  for (const name of names) states.obtain(name, 1);
  return { states, listed: () => states.all().map(({ name }) => name) };
}

it('a named state is configured again only when its settings change', () => {
  const { states } = statesOf('a');
  for (const settings of [1, 2, 2]) states.obtain('a', settings);
  expect(states.byName.get('a')!.changes).toEqual([2]);
});

it('a released state is hidden, and comes back when a chain obtains it', () => {
  const { states, listed } = statesOf('a', 'b');
  const state = states.byName.get('a');
  states.release('a');
  expect(listed()).toEqual(['b']);
  expect(states.obtain('a', 1)).toBe(state);
  expect(listed()).toEqual(['a', 'b']);
});

it('only a released state is removed', () => {
  const { states } = statesOf('a', 'b');
  states.release('a');
  states.removeIfUnused('a');
  states.removeIfUnused('b');
  expect([...states.byName.keys()]).toEqual(['b']);
});

it('a shutdown sees the released states too', () => {
  const { states, listed } = statesOf('a');
  states.release('a');
  states.reclaimAll();
  expect(listed()).toEqual(['a']);
});
