import { parentPort, workerData } from 'node:worker_threads';
import { type Conversion, convert } from './yaml.js';

parentPort?.postMessage(convert(workerData as Conversion));
