import { jest } from '@jest/globals';
import { Call, type Operation } from '../../lib/call/call.js';
import type { Failure } from '../../lib/call/failure.js';
import type { CallSite, Interceptor, Sink } from '../../lib/call/interceptor.js';

interface Traits {
  streams?: boolean;
  wantsValue?: boolean;
  withdrawn?: boolean;
  parent?: Call;
}

/** The caller's end of a chain. It keeps what it gets, and asks for an item only when the test does. */
export class Top extends Call {
  readonly items: unknown[] = [];
  readonly endings: ({ value: unknown } | Failure)[] = [];
  onItem = () => {};

  constructor(private readonly traits: Traits = {}) {
    super({ tracksContext: false, callerSignal: () => undefined } as unknown as Operation, undefined, []);
  }

  get streams() {
    return this.traits.streams ?? true;
  }

  override get wantsValue() {
    return this.traits.wantsValue ?? !this.streams;
  }

  override get withdrawn() {
    return this.traits.withdrawn ?? false;
  }

  override get parent() {
    return this.traits.parent;
  }

  item(value: unknown) {
    this.items.push(value);
    this.onItem();
  }

  complete(value: unknown) {
    this.endings.push({ value });
  }

  fail(failure: Failure) {
    this.endings.push(failure);
  }
}

/** The rest of a chain. The test sends its results. */
export class Bottom implements Interceptor {
  readonly runs: { call: Call; sink: Sink }[] = [];
  readonly pull = jest.fn();
  readonly cancel = jest.fn((_reason: Failure) => {});

  run(call: Call, sink: Sink) {
    this.runs.push({ call, sink });
    sink.below = {
      pull: this.pull,
      cancel: (reason) => {
        this.cancel(reason);
        sink.fail(reason);
      },
    };
  }

  get call() {
    return this.runs.at(-1)!.call;
  }

  get sink() {
    return this.runs.at(-1)!.sink;
  }
}

/** A method whose events nobody listens to. */
export function siteWith(classifier: object = {}) {
  return { name: 'client', method: 'Client.run', events: { listeners: undefined }, classifier } as CallSite<any>;
}
