import { IMAGES } from '../names.js';
import type { Programs } from '../programs.js';
import { buildImage } from './build.js';
import { archiveOf, type Image } from './image.js';
import { StandIns } from './stand-ins.js';

export interface Images {
  readonly troupe: Image;
  /** Every image that the node needs. */
  readonly archives: readonly string[];
}

export async function buildImages(programs: Programs): Promise<Images> {
  const standIns = new StandIns(programs);
  const troupe = await buildImage({
    context: process.cwd(),
    args: { HELM_VERSION: await standIns.helmVersion(), KUSTOMIZE_VERSION: await standIns.kustomizeVersion() },
    pull: (name) => standIns.pull(name),
  });
  const archives = [
    await archiveOf(troupe, [IMAGES.troupe]),
    await archiveOf(await standIns.pause(), [IMAGES.pause]),
    await archiveOf(await standIns.busybox(), [IMAGES.busybox, IMAGES.busyboxNext]),
    await archiveOf(await standIns.redis(), [IMAGES.redis]),
    await archiveOf(await standIns.seaweed(), [IMAGES.seaweed, IMAGES.seaweedNext]),
  ];
  return { troupe, archives };
}
