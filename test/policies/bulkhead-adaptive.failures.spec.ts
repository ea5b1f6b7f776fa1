import { jest } from '@jest/globals';
import type { Attempt } from '../../lib/policies/bulkhead/adaptive/round.js';
import { Driver, limitedTo23, limitedTo77, steady, type Traffic } from './bulkhead-adaptive.driver.js';

const DROP: Traffic = { result: 'drop', load: 50 };
const TIMEOUT: Traffic = { result: 'timeout', times: 2, load: 50 };
const FULL: Traffic = { full: true };
const ONE_DROP_IN_THREE: Traffic[] = [DROP, { load: 50 }, { load: 50 }];

describe('the adaptive limit under drops', () => {
  const wide = () => steady({ max: 1000 });

  it.each([
    ['60% for 503s', DROP, 30],
    ['60% for timeouts near the usual latency', { ...TIMEOUT, times: 1.4 }, 30],
    ['20% for slow timeouts', { ...TIMEOUT, times: 1.6 }, 10],
  ])('cuts the load to %s', (_, traffic, value) => {
    expect(wide().untilChange(traffic).changes).toEqual([value]);
  });

  it.each([
    ['the mean load of the round', 50, 20, 27],
    ['the present load', 20, 50, 30],
  ])('cuts from %s, if that is the higher one', (_, earlier, present, value) => {
    const driver = wide().calls(5, { ...DROP, load: earlier });
    expect(driver.calls(1, { ...DROP, load: present }).changes).toEqual([value]);
  });

  it('halves after each 10 drops without an answer', () => {
    expect(wide().untilChange(DROP).calls(20, DROP).changes).toEqual([30, 15, 8]);
  });

  it('goes 40% up when the drops end, and then grows slowly', () => {
    expect(wide().untilChange(DROP).round().round(FULL).changes).toEqual([30, 42, 44]);
  });

  it.each([
    ['slowly after two cuts', 10, [100, 50, 70, 73]],
    ['at the usual speed after three cuts', 20, [100, 50, 25, 35, 50]],
  ])('grows %s', (_, drops, changes) => {
    const driver = wide().untilChange({ ...TIMEOUT, load: 500 });
    expect(driver.calls(drops, DROP).round().round(FULL).changes).toEqual(changes);
  });

  describe('that come back as it grows', () => {
    const nearEdge = () => wide().untilChange(DROP).round().round(FULL).forget();

    it('steps back by a tenth, and cuts deeper only if that is not enough', () => {
      const drop = { ...DROP, load: 40 };
      expect(nearEdge().untilChange(drop).untilChange(drop).changes).toEqual([36, 22]);
    });

    it('cuts deep at once for slow timeouts', () => {
      expect(nearEdge().untilChange({ ...TIMEOUT, load: 40 }).changes).toEqual([8]);
    });
  });

  describe('that do not depend on the load', () => {
    const learned = (min?: number) =>
      steady({ min })
        .untilChange(DROP)
        .round(...ONE_DROP_IN_THREE);

    it('is lifted after a second cut', () => {
      expect(learned().round(...ONE_DROP_IN_THREE).changes).toEqual([30, 15, 100]);
    });

    it('is lifted after the first cut, if that reached minConcurrent', () => {
      expect(learned(30).changes).toEqual([30, 100]);
    });

    it.each<[string, Traffic[], number[]]>([
      ['checks them together with the other replicas while it limits', [{ times: 2, full: true }, { load: 50 }], [46]],
      ['does not check them at its ceiling', [FULL], []],
    ])('%s', (_, rounds, changes) => {
      const driver = learned(30);
      rounds.forEach((traffic) => driver.round(traffic));
      jest.setSystemTime(4000 * 2 ** 10);
      expect(driver.forget().refuse().changes).toEqual(changes);
    });
  });

  describe('that stop after two cuts', () => {
    const outage = (driver: Driver, traffic = DROP) => driver.untilChange(traffic).calls(10, DROP).forget();

    it('tries twice the earlier load after 3 answers, and grows at full speed', () => {
      const driver = outage(wide());
      expect(driver.calls(2).changes).toEqual([]);
      expect(driver.calls(1).changes).toEqual([100]);
      expect(driver.round(FULL).changes).toEqual([100, 300]);
    });

    it('does not try that after slow timeouts', () => {
      expect(outage(wide(), TIMEOUT).calls(3).changes).toEqual([]);
    });

    it.each<[string, Traffic[], number[]]>([
      ['again after a calm round', [{ load: 50 }], [100]],
      ['only once while rounds are full', [FULL], []],
      ['only once while rounds have drops', [DROP, ...Array(9).fill({ load: 50 })], []],
    ])('tries that %s', (_, pattern, changes) => {
      const driver = outage(wide())
        .calls(3)
        .round(...pattern);
      expect(outage(driver).calls(3).changes).toEqual(changes);
    });
  });
});

describe('the adaptive limit when no attempt starts', () => {
  it.each<[string, (driver: Driver) => unknown]>([
    ['a call that starts', (driver) => driver.start({ load: 1 })],
    ['a call that finds no slot', (driver) => driver.refuse(1)],
  ])('is lifted after 5 s by %s', (_, act) => {
    const valueAfter = (ms: number) => {
      const driver = limitedTo23();
      driver.start();
      act(driver.wait(ms));
      return driver.limit.value;
    };
    expect([valueAfter(5000), valueAfter(5001)]).toEqual([23, 100]);
  });

  it.each([
    ['4 times as long as a call lasts', [2000], 8000],
    ['a tenth less after a short call', [2000, 1], 7200],
    ['at most a minute', [20_000], 60_000],
  ])('waits %s', (_, durations, patienceMs) => {
    const driver = limitedTo23();
    const attempt = driver.start();
    for (const ms of durations) driver.limit.onEnd(attempt, driver.now + ms);
    expect(driver.wait(patienceMs).refuse(1).changes).toEqual([]);
    expect(driver.wait(1).refuse(1).changes).toEqual([100]);
  });

  it.each([
    ['keeps its baseline if the last attempt hangs', true, [100, 16]],
    ['forgets its baseline if the last attempt has answered, and streams hold the slots', false, [100]],
  ])('%s', (_, hangs, changes) => {
    const driver = limitedTo23();
    if (hangs) driver.start();
    expect(driver.wait(6000).refuse().calls(11, { times: 4, load: 90 }).changes).toEqual(changes);
  });

  it('no longer holds once it is lifted', () => {
    const driver = limitedTo77().round({ times: 2, full: true }).wait(6000);
    expect(driver.calls(11, { times: 4, load: 90 }).changes).toEqual([100, 16]);
  });
});

describe('the adaptive limit when its sample never ends', () => {
  it.each([
    [5000, false],
    [5001, true],
  ])('takes a new sample after the answer to an attempt that started %d ms later: %s', (ms, inSample) => {
    const driver = steady();
    driver.hangSample({ load: 1 });
    driver.wait(ms).call({ load: 1 });
    expect(driver.start({ load: 1 }).inSample).toBe(inSample);
  });
});

// The last answer of each driver took 99 ms.
describe('the adaptive limit, asked about a failure,', () => {
  function explains(driver: Driver, { load = 1, ms = 1000, silentMs = 0 }) {
    const { now } = driver.wait(silentMs);
    return driver.limit.explainsTimeout({ load, startedAt: now - ms } as Attempt, now);
  }

  it.each([
    [{ load: 151, silentMs: 499 }, true],
    [{ load: 150, silentMs: 499 }, false],
    [{ load: 151, silentMs: 500 }, false],
  ])('explains a timeout from far above the limit, while answers come: %j', (timeout, expected) => {
    expect(explains(steady(), timeout)).toBe(expected);
  });

  it.each([
    [{ ms: 197, silentMs: 19_999 }, true],
    [{ ms: 198, silentMs: 19_999 }, false],
    [{ ms: 197, silentMs: 20_000 }, false],
  ])('explains a timeout for 20 s after an answer that took over half as long: %j', (timeout, expected) => {
    expect(explains(limitedTo23(), timeout)).toBe(expected);
  });

  it('does not explain such a timeout at its ceiling', () => {
    expect(explains(steady(), { ms: 197 })).toBe(false);
  });

  it('explains no timeout of a dependency that has never answered', () => {
    expect(explains(new Driver(), { load: 151 })).toBe(false);
  });

  it.each<[string, () => Driver, boolean]>([
    ['is searching for two latencies after an answer', () => limitedTo23().wait(198), true],
    ['is not searching after that', () => limitedTo23().wait(199), false],
    ['is not searching at its ceiling', () => steady(), false],
    ['is not searching at minConcurrent', () => limitedTo77({ min: 80 }), false],
  ])('%s', (_, make, expected) => {
    const { limit, now } = make();
    expect(limit.isSearching(now)).toBe(expected);
  });
});
