import path from 'node:path';
import { runTool } from '../../../src/cli/dev/processes.js';
import { toJson } from '../json.js';
import { deleteReplaced, type Tool } from './tool.js';

export function helm(program: string, folder: string, flags: readonly string[] = []): Tool {
  return async (change, cluster) => {
    const { series, index, chart } = change;
    const env = { HOME: path.join(folder, 'helm'), KUBECONFIG: cluster.server.file, GOGC: '400' };
    const run = (args: readonly string[], input?: string): Promise<string> =>
      runTool({ program, args: [...args, '--namespace', series.name, '--timeout=60s'], input, env });
    await deleteReplaced(change, cluster);
    if (!chart) {
      await run(
        series.steps[index]?.is === 'rollback' ? ['rollback', series.name, ...flags] : ['uninstall', series.name],
      );
      return;
    }
    // Helm leaves the upgrade of `crds/` to its user.
    if (index > 0 && series.steps[index]?.is === 'packaged') {
      const crds = await runTool({ program, args: ['show', 'crds', chart.archive], env });
      if (crds.trim()) {
        await cluster.server.kubectl(['apply', '--server-side', '--force-conflicts', '--filename=-'], crds);
      }
    }
    await run(['upgrade', '--install', series.name, chart.archive, '--values=-', ...flags], toJson(chart.values));
  };
}
