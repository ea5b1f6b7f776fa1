// `npm run test:mutation`. CONTRIBUTING.md says how to read the result.
export default {
  mutate: ['lib/call/**/*.ts', 'lib/policies/**/*.ts'],
  // Code that runs only at import would need a new process and every test for each mutant.
  ignoreStatic: true,
  plugins: ['./test/mutation/runner.js'],
  testRunner: 'in-process',
  buildCommand: 'node test/mutation/compile.js',
  ignorePatterns: ['/*', '!/lib', '!/test', '!/bench', '!/alerts', '!/docs', '!/package.json', '/test/integration'],
  disableTypeChecks: false,
  tempDirName: '.cache/mutation/sandbox',
  concurrency: '100%',
  dryRunTimeoutMinutes: 15,
  // The runner ends a test that hangs or loops. This limit is for a process that it cannot get back.
  timeoutMS: 60_000,
  timeoutFactor: 0,
  // A failed test may leave its application behind.
  maxTestRunnerReuse: 300,
  thresholds: { high: 90, low: 90, break: 90 },
  reporters: ['progress-append-only', 'clear-text', 'html', 'json'],
  clearTextReporter: { reportTests: false, reportMutants: false },
  htmlReporter: { fileName: '.cache/mutation/report.html' },
  jsonReporter: { fileName: '.cache/mutation/report.json' },
};
