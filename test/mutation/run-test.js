// Tests replace the globals.
const { setInterval, clearInterval, performance } = globalThis;
const now = performance.now.bind(performance);
const idleTime = () => performance.eventLoopUtilization().idle;

let step = { fail() {}, endsAt: Infinity };
let statements = 0;

for (const event of ['uncaughtException', 'unhandledRejection']) process.on(event, (error) => step.fail(error));

/** The mutated code calls this all the time. Nothing else can end a loop that never yields. */
export function onStatement() {
  if (++statements < 10_000) return;
  if (now() < step.endsAt) return void (statements = 0);
  step.fail('It loops');
  throw new Error('It loops');
}

/** Runs one test with all its hooks, and returns its first failure, if any. It normally takes `usualMs`. */
export async function runTest({ suites, body }, usualMs, jest) {
  const before = suites.flatMap((suite) => [...suite.beforeAll, ...suite.beforeEach]);
  const after = suites.toReversed().flatMap((suite) => [...suite.afterEach, ...suite.afterAll]);
  let failure;
  for (const work of [...before, body]) failure ??= await runStep(work, usualMs);
  jest.restoreAllMocks();
  for (const work of after) {
    const laterFailure = await runStep(work, usualMs);
    failure ??= laterFailure;
  }
  return failure;
}

async function runStep(work, usualMs) {
  // A test on fake time is never idle unless it hangs, so a hang shows early, also on a busy machine.
  const idleLimit = idleTime() + 30 + 2 * usualMs;
  const watchdog = setInterval(() => (idleTime() > idleLimit || now() > step.endsAt) && step.fail('It hangs'), 10);
  try {
    await new Promise((resolve, reject) => {
      step = { fail: reject, endsAt: now() + 500 + 4 * usualMs };
      Promise.resolve().then(work).then(resolve, reject);
    });
  } catch (error) {
    return `Failed: ${error?.message ?? error}`.slice(0, 500);
  } finally {
    clearInterval(watchdog);
  }
}
