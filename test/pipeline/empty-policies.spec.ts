import { expect, it } from '@jest/globals';
import { Resilient, Retry } from 'nestjs-breakwater';
import { startService } from './services.js';

it.each([
  { options: { timeout: undefined }, decorators: [], warns: true },
  { options: {}, decorators: [], warns: true },
  { options: { timeout: false as const }, decorators: [], warns: false },
  { options: { timeout: '1s' as const }, decorators: [], warns: false },
  { options: {}, decorators: [Retry()], warns: false },
  { options: { failOn: () => false }, decorators: [], warns: false },
])('@Resilient with $options warns of having no policy: $warns', async ({ options, decorators, warns }) => {
  const { logs } = await startService([Resilient('x'), ...decorators], { policies: { x: options } });
  expect(logs.texts('warn')).toEqual(warns ? [expect.stringMatching(/"x".*no policy.*Service\.call/)] : []);
});
