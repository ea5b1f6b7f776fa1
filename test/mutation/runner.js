// A test runner for Stryker that loads the tests once. Jest would load Nest and the library again for each mutant and
// test file, which takes far longer than a test.
import { readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { declareClassPlugin, PluginKind } from '@stryker-mutator/api/plugin';
import { DryRunStatus, MutantRunStatus, TestStatus } from '@stryker-mutator/api/test-runner';
import { onStatement, runTest } from './run-test.js';
import { likelyKillersFirst, loadDryRun, saveDryRun } from './test-order.js';

/** The tests on fake time. A test that really waits would use up the time of a mutant's search. */
const FOLDERS = ['call', 'metrics', 'options', 'pipeline', 'policies', 'testing'];
const LEFT_OUT = /otel\.spec|500,000 keys|compiles decorators|event loop was blocked/;

const DRY_RUN_MS = 10_000;

/** A mutant that no test has killed in this time counts as surviving. Some are reached by a minute of tests. */
const SEARCH_MS = Number(process.env.MUTANT_SEARCH_MS ?? 3_000);

// Tests replace the global.
const { performance } = globalThis;
const stryker = Object.assign((globalThis.__stryker__ ??= {}), { onStatement });
const load = (file) => import(pathToFileURL(resolve(file)).href);

class InProcessRunner {
  /** For each source file, the tests that have killed its mutants. */
  killers = new Map();

  capabilities() {
    return { reloadEnvironment: false };
  }

  async init() {
    const { collect, tests, jest } = await load('test/mutation/jest-globals.js');
    this.jest = jest;
    await load('test/support/app.js');
    const files = FOLDERS.flatMap((folder) =>
      readdirSync(join('test', folder)).map((name) => `test/${folder}/${name}`),
    );
    for (const file of files) if (file.endsWith('.spec.js')) await collect(file, () => load(file));
    this.tests = tests.filter(({ name }) => !LEFT_OUT.test(name));
  }

  async dryRun() {
    const results = [];
    for (const [index, test] of this.tests.entries()) {
      const id = String(index);
      const startedAt = performance.now();
      stryker.currentTestId = id;
      const failureMessage = await runTest(test, DRY_RUN_MS, this.jest);
      const status = failureMessage ? TestStatus.Failed : TestStatus.Success;
      results.push({ id, name: test.name, status, failureMessage, timeSpentMs: performance.now() - startedAt });
    }
    stryker.currentTestId = undefined;
    saveDryRun(results, this.tests, stryker.mutantCoverage);
    return { status: DryRunStatus.Complete, tests: results, mutantCoverage: stryker.mutantCoverage };
  }

  async mutantRun({ activeMutant, testFilter }) {
    const dryRun = (this.dryRunResults ??= loadDryRun());
    const { fileName } = activeMutant;
    const killers = this.killers.get(fileName) ?? new Set();
    this.killers.set(fileName, killers);
    const ids = likelyKillersFirst(testFilter, activeMutant.id, dryRun, killers);

    let nrOfTests = 0;
    const giveUpAt = performance.now() + SEARCH_MS;
    for (const id of ids) {
      if (performance.now() > giveUpAt) break;
      nrOfTests++;
      const run = async (mutant) => {
        stryker.activeMutant = mutant?.id;
        return runTest(this.tests[id], dryRun[id].ms, this.jest).finally(() => (stryker.activeMutant = undefined));
      };
      const failureMessage = await run(activeMutant);
      if (!failureMessage) continue;
      // The test may have failed for what an earlier mutant left behind. Stryker then tries again in a new process.
      if (await run(undefined)) process.exit(1);
      // It may also have failed by chance.
      if (!(await run(activeMutant))) continue;
      killers.add(id);
      return { status: MutantRunStatus.Killed, killedBy: [id], failureMessage, nrOfTests };
    }
    return { status: MutantRunStatus.Survived, nrOfTests };
  }
}

export const strykerPlugins = [declareClassPlugin(PluginKind.TestRunner, 'in-process', InProcessRunner)];
