import { expect, it } from '@jest/globals';
import { moduleAlertsOf } from '../../lib/admin/dashboard/data/module-alerts.js';

it('has a card for the steps that sagas skipped', () => {
  const sagas = { stuck: 0, skippedSteps: [{ saga: 'checkout', step: 'screen' }] };
  expect(moduleAlertsOf({ hosts: {}, sagas })).toMatchObject([{ label: 'Skipped', error: 'checkout: screen' }]);
});

it('says that a capture with a problem may lose changes', () => {
  const capture = { orders: { mode: 'trigger', table: 'orders', error: 'Its trigger is disabled' } };
  expect(moduleAlertsOf({ hosts: {}, capture })).toMatchObject([
    { title: 'Capture of orders', text: expect.stringContaining('Changes'), error: 'Its trigger is disabled' },
  ]);
});
