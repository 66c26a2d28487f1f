import path from 'node:path';
import { runTool } from '../../../src/cli/dev/processes.js';
import { toJson } from '../json.js';
import { deleteReplaced, type Tool } from './tool.js';

export function helm(program: string, folder: string, flags: readonly string[] = []): Tool {
  return async (change, cluster) => {
    const { series, index, chart } = change;
    await deleteReplaced(change, cluster);
    const command = chart
      ? ['upgrade', '--install', series.name, chart.archive, '--values=-', ...flags]
      : series.steps[index]?.is === 'rollback'
        ? ['rollback', series.name, ...flags]
        : ['uninstall', series.name];
    await runTool({
      program,
      args: [...command, '--namespace', series.name, '--timeout=60s'],
      input: chart && toJson(chart.values),
      env: { HOME: path.join(folder, 'helm'), KUBECONFIG: cluster.server.file, GOGC: '400' },
    });
  };
}
