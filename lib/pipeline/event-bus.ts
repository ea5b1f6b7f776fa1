import { Subject, type Observable } from 'rxjs';
import { hideError } from '../call/event-error.js';
import type { OutcomeEvent, EventPublisher } from '../call/events.js';
import type { PolicyEvent } from './policies.js';

/** Outlier detection took a host of an HTTP client out of its pool. */
export interface HostEjectedEvent {
  type: 'host-ejected';
  name: string;
  host: string;
  reason: string;
  durationMs: number;
}

export interface HostReturnedEvent {
  type: 'host-returned';
  name: string;
  host: string;
}

/** An HTTP client began or ceased to use all its hosts, because too few are in service. */
export interface PanicEvent {
  type: 'panic';
  name: string;
  active: boolean;
}

/** The work of an incoming request was cancelled. `name` is its route as `Controller.method`, or else `'server'`. */
export interface RequestCancelledEvent {
  type: 'request-cancelled';
  name: string;
  /** `'deadline'` is the one in the client's headers, and `'timeout'` is the option of `ResilientServerModule`. */
  reason: 'disconnect' | 'deadline' | 'timeout';
}

/** Load shedding refused an incoming request. `name` is its route. */
export interface RequestShedEvent {
  type: 'request-shed';
  name: string;
  priority: 'high' | 'normal' | 'low';
}

/** The server began or ceased to shed load. */
export interface SheddingEvent {
  type: 'shedding';
  name: string;
  active: boolean;
}

/** Later releases may add types: leave a `default` in a `switch` over them. */
export type ResilienceEvent = (
  | OutcomeEvent
  | PolicyEvent
  | HostEjectedEvent
  | HostReturnedEvent
  | PanicEvent
  | RequestCancelledEvent
  | RequestShedEvent
  | SheddingEvent
) & {
  /** Set if a fault that an operator injected caused the event, or delayed its call. */
  injected?: true;
};

/** Inject this to watch what the policies of the application do. */
export abstract class ResilienceEvents {
  /** Events arrive synchronously, in the context of the call that caused them. */
  abstract readonly events$: Observable<ResilienceEvent>;
}

export class EventBus implements ResilienceEvents, EventPublisher<ResilienceEvent> {
  private readonly subject = new Subject<ResilienceEvent>();
  private readonly internal = new Subject<ResilienceEvent>();
  private readonly publisher = {
    next: (event: ResilienceEvent): void => {
      if (this.isInjected?.(event)) event.injected = true;
      this.internal.next(event);
      if (this.subject.observed) this.subject.next(hideError(event));
    },
  };
  isInjected: ((event: ResilienceEvent) => boolean) | undefined = undefined;
  readonly events$: Observable<ResilienceEvent> = this.subject.asObservable();
  /** For our own modules, which never print an event. Hiding its error would cost more than a refused call. */
  readonly internal$: Observable<ResilienceEvent> = this.internal.asObservable();

  get listeners(): Pick<Subject<ResilienceEvent>, 'next'> | undefined {
    return this.internal.observed || this.subject.observed ? this.publisher : undefined;
  }

  close(): void {
    this.internal.complete();
    this.subject.complete();
  }
}
