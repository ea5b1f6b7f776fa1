import { Logger } from '@nestjs/common';
import type { Metric } from 'prom-client';
import type { MetricDefinition } from '../call/telemetry.js';
import type { Counter } from '../metrics/counts.js';
import { DURATION } from '../metrics/definitions.js';
import { MetricsCollector, type Exporter, type Reading } from '../metrics/metrics-collector.js';
import { BucketHistogram, type Sample } from './bucket-histogram.js';
import { PROMETHEUS_MODULE, type PrometheusSettings } from './prometheus.options.js';

interface Family extends MetricDefinition {
  readonly type: 'counter' | 'gauge' | 'histogram';
  samples(reading: Reading): readonly Sample[];
  reset(): void;
}

const PREFIX = 'resilience_';
const DURATION_NAME = `${PREFIX}${DURATION.name}_seconds`;

const logger = new Logger('ResilienceMetrics');

/** Our metrics in one registry. */
export class Exposition implements Exporter<BucketHistogram> {
  /** By the histogram that each has registered, so that `registry.clear()` lets the next application start afresh. */
  private static readonly registered = new WeakMap<object, Exposition>();
  readonly collector: MetricsCollector<BucketHistogram> = new MetricsCollector(this);

  private constructor(private readonly settings: PrometheusSettings) {
    this.collector.counts.counters.forEach((counter) => this.addCounter(counter));
    Exposition.registered.set(this.addDurations(), this);
  }

  static in(settings: PrometheusSettings): Exposition {
    const histogram = settings.registry.getSingleMetric(DURATION_NAME);
    const exposition = (histogram && Exposition.registered.get(histogram)) ?? new Exposition(settings);
    if (String(exposition.settings.buckets) === String(settings.buckets)) return exposition;
    throw PROMETHEUS_MODULE.at('buckets').error(
      'the registry already holds the histogram with other buckets. Give the same ones, or use another registry',
    );
  }

  createHistogram(): BucketHistogram {
    return new BucketHistogram(this.settings.buckets);
  }

  addGauge({ name, help }: MetricDefinition): void {
    // This may run in a scrape, which an error would fail whole.
    if (this.settings.registry.getSingleMetric(PREFIX + name)) {
      return logger.warn(`${PREFIX}${name} is left out, since the registry has another metric of that name`);
    }
    this.add({ name: PREFIX + name, help, type: 'gauge', samples: (reading) => reading.get(name) ?? [], reset() {} });
  }

  private addCounter({ metric, all }: Counter): void {
    this.add({
      name: `${PREFIX}${metric.name}_total`,
      help: metric.help,
      type: 'counter',
      samples: () => all.map(({ labels, value }) => ({ labels, value: value.count })),
      reset: () => all.forEach(({ value }) => (value.count = 0)),
    });
  }

  private addDurations(): object {
    const { all } = this.collector.counts.durations;
    return this.add({
      name: DURATION_NAME,
      help: DURATION.help,
      type: 'histogram',
      samples: () => all.flatMap(({ labels, value }) => value.samples(DURATION_NAME, labels)),
      reset: () => all.forEach(({ value }) => value.reset()),
    });
  }

  /** A registry takes any object with `get`, as prom-client's cluster aggregator relies on. */
  private add(family: Family): object {
    const { help, type } = family;
    const aggregator = type === 'gauge' ? 'max' : 'sum';
    const metric = {
      // An OpenMetrics registry rewrites a counter's name here.
      name: family.name,
      type,
      reset: () => family.reset(),
      get: async (): Promise<object> => {
        const samples = family.samples(await this.collector.read());
        const values = samples.map(({ metricName, labels, value }) => ({ metricName, labels, value }));
        return { name: metric.name, help, type, aggregator, values };
      },
    };
    this.settings.registry.registerMetric(metric as unknown as Metric);
    return metric;
  }
}
