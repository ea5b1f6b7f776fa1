// Stands in for `@jest/globals`. It only collects the tests, so that the runner can run any of them many times.
import { ModernFakeTimers } from '@jest/fake-timers';
import { expect } from 'expect';
import { bind as eachOf } from 'jest-each';
import { ModuleMocker } from 'jest-mock';

export { expect };

const newSuite = (title) => ({ title, beforeAll: [], beforeEach: [], afterEach: [], afterAll: [] });

/** The suites around the code that is running, outermost first. The first holds the hooks of the support files. */
const suites = [newSuite('')];

export const tests = [];

export async function collect(file, load) {
  suites.push(newSuite(file));
  await load();
  suites.pop();
}

export function describe(title, define) {
  suites.push(newSuite(title));
  define();
  suites.pop();
}

export function it(title, body) {
  const name = [...suites.map((suite) => suite.title), title].join(' ').trim();
  tests.push({ name, file: suites[1].title, body, suites: [...suites] });
}

describe.each = eachOf(describe, false);
it.each = eachOf(it, false);

export const [beforeAll, beforeEach, afterEach, afterAll] = ['beforeAll', 'beforeEach', 'afterEach', 'afterAll'].map(
  (kind) => (hook) => suites.at(-1)[kind].push(hook),
);

const mocker = new ModuleMocker(globalThis);
const timers = new ModernFakeTimers({ global: globalThis, config: { fakeTimers: {} } });

const methodsOf = (owner, names) => Object.fromEntries(names.map((name) => [name, owner[name].bind(owner)]));

export const jest = {
  ...methodsOf(mocker, ['fn', 'spyOn', 'restoreAllMocks']),
  ...methodsOf(timers, ['useFakeTimers', 'useRealTimers', 'getTimerCount', 'setSystemTime']),
  ...methodsOf(timers, ['advanceTimersByTime', 'advanceTimersByTimeAsync']),
  // The runner has time limits of its own.
  setTimeout() {},
};

// Jest also gives a test file these without an import.
Object.assign(globalThis, { describe, it, expect, beforeAll, beforeEach, afterEach, afterAll });
