import { currentExecution } from './call-context.js';
import type { Call } from './call.js';
import type { Interceptor, Sink } from './interceptor.js';

/** Sends a call that one method makes to another on the same instance down a shorter chain. */
export class ReentrySwitch implements Interceptor {
  constructor(
    private readonly fromOutside: Interceptor,
    private readonly fromInside: Interceptor,
  ) {}

  // Decided here and not when the method is called: a stream may be read after the outer call has ended.
  run(call: Call, sink: Sink): void {
    (isReentrant(call) ? this.fromInside : this.fromOutside).run(call, sink);
  }
}

function isReentrant({ instance }: Call): boolean {
  const execution = currentExecution();
  if (!execution?.call || execution.settled) return false;
  const { call } = execution;
  return [call, ...call.ancestors()].some((outer) => outer.instance === instance && outer.operation.detectsReentry);
}
