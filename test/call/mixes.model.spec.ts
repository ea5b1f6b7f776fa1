import { getEventListeners } from 'node:events';
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import type { RootOptions } from '../support/app.js';
import { METER_TOKENS } from './mixes/decorators.js';
import { forFastPath, scenes, type Scene } from './mixes/scenes.js';
import { Stage } from './mixes/stage.js';

const numRuns = Number(process.env.MODEL_RUNS ?? 50);
const seed = Number(process.env.MODEL_SEED ?? 20_261_231);
const TIME_LIMIT = 60_000 + 200 * numRuns;

const HELD = /^(bulkhead_(active|queued)|rate_limit_queued|coalesce_(keys|callers)|background_(running|queued))$/;

function expectEachCallEndedOnce({ open, scene, methods, events }: Stage) {
  expect({ unfinished: open }).toEqual({ unfinished: { calls: 0, work: 0, waits: 0 } });
  if (!scene.observed) return;
  for (const { name, calls } of methods) {
    const ends = events.filter(
      (event) => event.method === `${name}.run` && ('durationMs' in event || event.type === 'dropped'),
    );
    expect({ name, ends: ends.length }).toEqual({ name, ends: calls });
  }
}

async function expectAllGivenBack(stage: Stage) {
  const { clock, signals, scene, metrics, methods, outer } = stage;
  expect({ listeners: [...signals].flatMap((signal) => getEventListeners(signal, 'abort')) }).toEqual({
    listeners: [],
  });
  expect({ timers: clock.keepingAlive }).toEqual({ timers: [] });

  if (scene.observed) {
    const scrape = await metrics.scrape();
    expect(scrape.samples.filter(({ name, value }) => HELD.test(name) && value !== 0)).toEqual([]);
    for (const { name, mix, attempts, policyRuns } of methods.filter(({ mix }) => mix.metered)) {
      const tokens = METER_TOKENS - scrape.value('rate_limit_available', { name: `${name} meter` });
      expect({ name, tokens }).toEqual({ name, tokens: mix.custom?.around === 'attempt' ? policyRuns : attempts });
    }
  }

  // An open period, a stale result and the idle timer of a timeout end by themselves.
  await clock.advance(15_000);
  expect({ idleTimers: [...clock.timers] }).toEqual({ idleTimers: [] });

  // This also covers what has no gauge, such as the place of a probe.
  if (outer.mix.custom?.does === 'drop') return;
  const { attempts } = outer;
  stage.toggles.clear('feature');
  stage.answers = [{ ms: 6, items: 1, ending: 'well', obeysSignal: true }];
  stage.call(outer, { key: 'a', priority: 'high', nests: false }).catch(() => {});
  await clock.advance(1000);
  expect({ admitsAnotherCall: outer.attempts > attempts }).toEqual({ admitsAnotherCall: true });
}

function expectNoCircuitOpened({ scene, outer, inner, logs }: Stage) {
  const opened = logs.texts('warn').filter((line) => line.includes(' to open'));
  // Without `CallContext`, the outer method cannot see the queues of the inner one, which then does not answer in time.
  const isExcused = inner !== undefined && !scene.context;
  expect(opened.filter((line) => !(isExcused && line.includes(outer.name)))).toEqual([]);
}

async function play(scene: Scene, healthy: boolean, options?: RootOptions) {
  const stage = new Stage(scene, options);
  try {
    await stage.start();
    await stage.play();
    const seen = { endings: stage.endings, events: stage.events.map((event) => JSON.stringify(event)).sort() };
    expectEachCallEndedOnce(stage);
    await expectAllGivenBack(stage);
    if (healthy) expectNoCircuitOpened(stage);
    return seen;
  } finally {
    await stage.stop();
  }
}

function check(healthy: boolean, run: (scene: Scene) => Promise<unknown>) {
  const property = fc.asyncProperty(scenes(healthy), async (scene) => void (await run(scene)));
  return fc.assert(property, { seed, numRuns, includeErrorInReport: true });
}

it(
  'ends each call once and gives everything back, under any mix of policies',
  () => check(false, (scene) => play(scene, false)),
  TIME_LIMIT,
);

it(
  'never opens the circuit of a dependency that answers well and in time, under any mix',
  () => check(true, (scene) => play(scene, true)),
  TIME_LIMIT,
);

// A method that must check its results has no fast path.
const OFF_THE_FAST_PATH = { defaults: { failOn: () => false } };

it.each(['failing', 'healthy'])(
  'keeps those rules on the fast path, and gives the same results and events as off it, with a %s dependency',
  (dependency) =>
    check(dependency === 'healthy', async (scene) => {
      const playWith = (options?: RootOptions) => play(forFastPath(scene), dependency === 'healthy', options);
      expect(await playWith()).toEqual(await playWith(OFF_THE_FAST_PATH));
    }),
  TIME_LIMIT,
);
