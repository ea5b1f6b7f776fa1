import { describe, expect, it, jest } from '@jest/globals';
import { FeatureToggle, FeatureToggles, type ToggleProvider } from 'nestjs-breakwater';
import type { Toggles } from '../../lib/policies/feature-toggle/toggles.js';
import { errorOf, startService } from '../pipeline/services.js';
import { startApp, type RootOptions } from '../support/app.js';
import { advance, useFakeTime } from '../support/time.js';

const NOON = Date.parse('2030-01-01T12:00:00Z');
const at = (ms: number) => new Date(NOON + ms).toISOString();
const between = (from: number, until: number) => ({ from: at(from), until: at(until) });

async function start(options: RootOptions = {}) {
  useFakeTime();
  jest.setSystemTime(NOON);
  const app = await startService([FeatureToggle('llm')], { toggles: { llm: true }, ...options });
  // The admin API uses more of the service than `FeatureToggles` shows.
  const toggles = app.get(FeatureToggles) as Toggles;
  return { ...app, toggles, call: () => app.service.call(() => 'ok'), snapshot: () => toggles.list()[0] };
}

describe('the list', () => {
  it('is empty if no toggle is declared', async () => {
    expect((await startApp([])).get(FeatureToggles).list()).toEqual([]);
  });

  it.each([{}, { reason: 'upgrade' }])('shows a running window with %j', async (reason) => {
    const { toggles, snapshot } = await start();
    toggles.schedule('llm', { ...between(0, 1000), ...reason });
    expect(snapshot()).toStrictEqual({
      name: 'llm',
      enabled: false,
      source: 'maintenance',
      until: '2030-01-01T12:00:01.000Z',
      windows: [{ ...between(0, 1000), ...reason }],
      ...reason,
    });
  });

  it('says that an operator keeps on what is declared off', async () => {
    const { toggles, snapshot } = await start({ toggles: { llm: false } });
    toggles.set('llm', true);
    expect(snapshot()).toEqual({ name: 'llm', enabled: true, source: 'operator', overrules: 'declared', windows: [] });
  });
});

describe('a maintenance window', () => {
  it.each([
    ['before the window ends', at(999), 'maintenance', 1000],
    ['the window ends', at(1000), 'maintenance', 1000],
    ['after the window ends', at(1001), 'operator', 1001],
    ['further notice', undefined, 'operator', undefined],
  ])('gives the time to come back when an operator switched off until %s', async (_, until, source, retryAfterMs) => {
    const { toggles, snapshot, call } = await start();
    toggles.set('llm', false, { until });
    toggles.schedule('llm', between(0, 1000));
    expect(snapshot().source).toBe(source);
    expect(await errorOf(call())).toMatchObject({ message: 'Service.call: toggle "llm" is off', retryAfterMs });
  });

  it('ends when the wall clock steps to its end', async () => {
    const { toggles } = await start();
    toggles.schedule('llm', between(0, 1000));
    jest.setSystemTime(NOON + 999);
    expect(toggles.isEnabled('llm')).toBe(false);
    jest.setSystemTime(NOON + 1000);
    expect(toggles.isEnabled('llm')).toBe(true);
  });

  it.each([
    [500, [between(200, 300), between(500, 1000)]],
    [1000, [between(200, 300)]],
    [2000, [between(200, 300)]],
  ])('keeps only what is left of it after an operator switched on for %i ms', async (ms, windows) => {
    const { toggles, snapshot } = await start();
    toggles.schedule('llm', between(0, 1000));
    toggles.schedule('llm', between(200, 300));
    toggles.set('llm', true, { until: at(ms) });
    expect(snapshot().windows).toEqual(windows);
  });

  it('is cancelled only by both of its times, and the other overrides stay', async () => {
    const { toggles, snapshot } = await start();
    toggles.set('llm', false);
    for (const window of [between(100, 300), between(100, 400), between(200, 400)]) toggles.schedule('llm', window);
    expect(toggles.cancelWindow('llm', NOON + 200, NOON + 300)).toBe(false);
    expect(toggles.cancelWindow('llm', NOON + 100, NOON + 400)).toBe(true);
    expect(snapshot()).toMatchObject({ source: 'operator', windows: [between(100, 300), between(200, 400)] });
  });

  it('must end after it starts', async () => {
    const { toggles } = await start();
    expect(() => toggles.schedule('llm', between(100, 100))).toThrow('Use a time after from');
  });

  it('does not keep the process alive, and leaves no timer after shutdown', async () => {
    const { toggles, module } = await start();
    const setTimer = jest.spyOn(globalThis, 'setTimeout');
    toggles.schedule('llm', between(100, 200));
    const timers = setTimer.mock.results.map(({ value }) => value as NodeJS.Timeout);
    setTimer.mockRestore();
    expect(timers.map((timer) => timer.hasRef())).toEqual([false]);
    await module.close();
    expect(jest.getTimerCount()).toBe(0);
  });
});

describe('a change', () => {
  it('is logged and published with its source, and with its reason if it has one', async () => {
    const { toggles, logs, events } = await start();
    toggles.set('llm', false, { reason: 'too costly' });
    toggles.clear('llm');
    expect(logs.texts().filter((text) => text.startsWith('Toggle '))).toEqual([
      'Toggle "llm" went off (operator: "too costly") FeatureToggle',
      'Toggle "llm" went on (declared) FeatureToggle',
    ]);
    expect(events).toMatchObject([
      { type: 'toggle', name: 'llm', enabled: false, source: 'operator', reason: 'too costly' },
      { type: 'toggle', name: 'llm', enabled: true, source: 'declared' },
    ]);
    expect(Object.keys(events[1])).not.toContain('reason');
  });

  it('tells the admin timeline whether an override ran out or was removed', async () => {
    const { toggles } = await start();
    const toggle = toggles.byName.get('llm')!;
    toggles.set('llm', false, { until: at(100) });
    await advance(100);
    expect(toggle.expired).toBe('operator');
    toggles.set('llm', false, { until: at(200) });
    toggles.clear('llm');
    expect(toggle.expired).toBeUndefined();
  });
});

it.each<[string, (toggles: Toggles) => unknown]>([
  ['isEnabled', (toggles) => toggles.isEnabled('lmm')],
  ['set', (toggles) => toggles.set('lmm', true)],
  ['schedule', (toggles) => toggles.schedule('lmm', { until: '1s' })],
  ['cancelWindow', (toggles) => toggles.cancelWindow('lmm', 0, 1)],
  ['clear', (toggles) => toggles.clear('lmm')],
])('%s names itself when it refuses an unknown toggle', async (method, use) => {
  const { toggles } = await start();
  expect(() => use(toggles)).toThrow(`FeatureToggles.${method}: no toggle is named "lmm"`);
});

describe('a provider', () => {
  const answering = (value: boolean) => jest.fn<ToggleProvider['getBooleanDetails']>(async () => ({ value }));

  it('must not be null', async () => {
    await expect(start({ toggleProvider: null as never })).rejects.toThrow('it has no getBooleanDetails method');
  });

  it('cannot let a call through during maintenance', async () => {
    const { toggles, call } = await start({ toggleProvider: { getBooleanDetails: answering(true) } });
    toggles.schedule('llm', between(0, 1000));
    expect(await errorOf(call())).toMatchObject({ code: 'FEATURE_DISABLED', retryAfterMs: 1000 });
  });

  it('is asked again by the next call after a quick failure', async () => {
    const getBooleanDetails = answering(false).mockRejectedValueOnce(new Error('down'));
    const { call } = await start({ toggleProvider: { getBooleanDetails } });
    expect(await errorOf(call())).toMatchObject({ code: 'FEATURE_DISABLED' });
  });

  it('is logged as recovered a minute after its last failure', async () => {
    const getBooleanDetails = answering(true).mockRejectedValueOnce(new Error('down'));
    const { call, logs } = await start({ toggleProvider: { getBooleanDetails } });
    const failedAt = performance.now();
    const now = jest.spyOn(performance, 'now');
    const recoveries = [];
    for (const ms of [59_999, 60_000]) {
      now.mockReturnValue(failedAt + ms);
      await call();
      recoveries.push(logs.texts('log').filter((text) => text.includes('answers for toggle "llm" again')).length);
    }
    now.mockRestore();
    expect(recoveries).toEqual([0, 1]);
  });

  it('cannot undo a newer answer with an older one that comes late', async () => {
    const getBooleanDetails = answering(true);
    let onChange!: () => void;
    let answerLate!: (details: { value: boolean }) => void;
    const addHandler = (_event: string, handler: () => void) => void (onChange = handler);
    const { toggles } = await start({ toggleProvider: { getBooleanDetails, addHandler } });
    getBooleanDetails
      .mockReturnValueOnce(new Promise((resolve) => (answerLate = resolve)))
      .mockResolvedValueOnce({ value: false });
    onChange();
    onChange();
    await advance();
    answerLate({ value: true });
    await advance();
    expect(toggles.isEnabled('llm')).toBe(false);
  });

  it('is no longer polled after shutdown, also if it has no events', async () => {
    const getBooleanDetails = answering(true);
    const { module, toggles } = await start({ toggleProvider: { getBooleanDetails } });
    toggles.schedule('llm', between(5000, 6000));
    await module.close();
    await advance(1000);
    expect([getBooleanDetails.mock.calls.length, jest.getTimerCount()]).toEqual([1, 0]);
  });
});
