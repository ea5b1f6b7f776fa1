import { trace, type Attributes } from '@opentelemetry/api';
import type { FailureEvent, CallEvent } from '../call/events.js';
import { refusalReason } from '../metrics/refusal-reason.js';
import type { EventBus } from '../pipeline/event-bus.js';
import { POLICIES } from '../pipeline/policies.js';
import { PREFIX } from './instruments.js';

/** For each type of event that is traced, the attributes that it adds. */
const DETAILS = new Map([
  ...POLICIES.flatMap(({ spanEvents = {} }) => Object.entries(spanEvents)),
  ['refusal', ({ error }: FailureEvent<'refusal'>) => ({ reason: refusalReason(error) })],
]);

const traced = new WeakSet<EventBus>();

/** Adds what the policies do to the active span, once however many modules ask. */
export function addSpanEvents(events: EventBus): void {
  if (traced.has(events)) return;
  traced.add(events);
  events.internal$.subscribe((event) => {
    const detailsOf = DETAILS.get(event.type);
    const span = detailsOf && trace.getActiveSpan();
    if (!detailsOf || !span?.isRecording()) return;
    const { name, method } = event as CallEvent;
    const details = Object.entries({ name, method, ...detailsOf(event) });
    span.addEvent(PREFIX + event.type.replace('-', '_'), {
      ...Object.fromEntries(details.map(([attribute, value]) => [PREFIX + attribute, value])),
      // A refusal's reason already says what its error is.
      ...('error' in event && event.type !== 'refusal' && errorType(event.error)),
    });
  });
}

/** Never the message, which may hold a key, a URL or a user's data. `_OTHER` is the convention's word for unknown. */
function errorType(error: unknown): Attributes {
  const { code, name } = Object(error) as { code?: unknown; name?: unknown };
  return { 'error.type': typeof code === 'string' ? code : typeof name === 'string' ? name : '_OTHER' };
}
