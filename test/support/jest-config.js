import { availableParallelism } from 'node:os';
import { join } from 'node:path';

/** The same decorator output as tsconfig.json asks of tsc. Types are not checked. */
export const swc = {
  swcrc: false,
  jsc: {
    target: 'es2023',
    parser: { syntax: 'typescript', decorators: true },
    transform: { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields: false },
  },
};

export const swcToCommonJs = { ...swc, module: { type: 'commonjs' } };

/** What the Jest configurations of all the suites have in common. */
export const common = {
  rootDir: join(import.meta.dirname, '../..'),
  testRegex: '\\.spec\\.ts$',
  // Tests often wait, so even two cores are better used by two workers.
  maxWorkers: Math.max(2, Math.floor(availableParallelism() / 2)),
  // Jest keeps the ES modules of every file that a worker has run.
  workerIdleMemoryLimit: '500MB',
  testEnvironment: '<rootDir>/test/support/environment.js',
  resolver: '<rootDir>/test/support/resolver.cjs',
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', swc], '\\.cts$': ['@swc/jest', swcToCommonJs] },
  moduleNameMapper: {
    '^nestjs-breakwater$': '<rootDir>/lib/index.ts',
    '^nestjs-breakwater/(.+)$': '<rootDir>/lib/$1/index.ts',
    // Fastify's middleware plugin requires its own copy, an ES module, which Jest cannot do before Node 24.9.
    '^path-to-regexp$': '<rootDir>/node_modules/path-to-regexp',
    // Apollo requires the ES module that lib/ is still importing, which Jest on Node 24 takes for a cycle.
    '^lru-cache$': '<rootDir>/node_modules/lru-cache/dist/commonjs/index.js',
  },
};

/** For the suites that use servers. */
export const withPostgres = {
  ...common,
  globalSetup: '<rootDir>/test/support/postgres-setup.js',
  globalTeardown: '<rootDir>/test/support/postgres-teardown.js',
};
