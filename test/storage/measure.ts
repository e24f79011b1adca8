// Prints the time that a batch of appends takes to become durable. Run: npx tsx test/storage/measure.ts
import { MemoryBench, RealBench } from './harness.js';

const PASSES = 5;

async function msPerBatch(bench, records, bytes, batches) {
  const { log } = await bench.open({ segmentBytes: 32 * 1024 * 1024 });
  const data = Buffer.alloc(bytes, 1);
  const start = performance.now();
  for (let batch = 0; batch < batches; batch++) {
    for (let n = 0; n < records; n++)
      log.append({ index: log.last.index + 1, count: 1, term: 1, time: 0, kind: 0, data });
    await bench.durable(log);
  }
  const elapsedMs = performance.now() - start;
  await bench.closeAll();
  return elapsedMs / batches;
}

for (const [disk, Bench] of Object.entries({ real: RealBench, memory: MemoryBench })) {
  for (const [records, bytes, batches] of [
    [1, 100, 1000],
    [1024, 100, 100],
    [1, 1e6, 50],
  ]) {
    const passes = [];
    while (passes.length < PASSES) passes.push(await msPerBatch(new Bench(), records, bytes, batches));
    const median = passes.sort((a, b) => a - b)[PASSES >> 1];
    console.log(`${disk} disk, ${records} x ${bytes} bytes: ${median.toFixed(3)} ms`);
  }
}
