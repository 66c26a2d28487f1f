import { parentPort, workerData } from 'node:worker_threads';
import { convert, type Job } from './yaml.js';

parentPort?.postMessage(convert(workerData as Job));
