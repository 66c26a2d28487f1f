// Loaded into the replicas that the benchmarks start. Only a heap that has just been collected shows a leak.
process.on('SIGUSR2', () => {
  globalThis.gc?.();
  console.error(`live heap: ${process.memoryUsage().heapUsed}`);
});
