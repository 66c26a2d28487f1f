import type { Channel } from './channel.js';
import type { Volume } from './client.js';
import { bool, Empty, int64, message, method, repeated, string, uint32, uint64, type ValueOf } from './protobuf.js';

/** The shards after these hold parity. */
const DATA_SHARDS = 10;
const CALL_MS = 10_000;

const Replica = message({
  id: [1, uint32],
  size: [2, uint64],
  collection: [3, string],
  fileCount: [4, uint64],
  deleteCount: [5, uint64],
  deletedBytes: [6, uint64],
});
/** What one server holds of an erasure-coded volume. */
const Shards = message({
  id: [1, uint32],
  collection: [2, string],
  sizes: [7, repeated(int64)],
  fileCount: [8, uint64],
  deleteCount: [9, uint64],
});
type Shards = ValueOf<typeof Shards>;
const Disk = message({ volumes: [6, repeated(Replica)], shards: [7, repeated(Shards)] });
const Server = message({ disks: [2, repeated(message({ disk: [2, Disk] }))] });
const Rack = message({ servers: [2, repeated(Server)] });
const DataCenter = message({ racks: [2, repeated(Rack)] });
const Topology = message({ dataCenters: [2, repeated(DataCenter)] });
const VolumeList = method('master_pb.Seaweed/VolumeList', Empty, message({ topology: [1, Topology] }));
const CollectionList = method(
  'master_pb.Seaweed/CollectionList',
  message({ withWhole: [1, bool], withErasureCoded: [2, bool] }),
  message({ collections: [1, repeated(message({ name: [1, string] }))] }),
);

function volumeOf({ id, collection, size, deletedBytes, fileCount, deleteCount }: ValueOf<typeof Replica>): Volume {
  return {
    ...{ id, collection, size: Number(size), deletedBytes: Number(deletedBytes) },
    ...{ fileCount: Number(fileCount), deleteCount: Number(deleteCount) },
  };
}

/** All shards of a volume have one size. Each server counts every file of it, but only the deletions that it was sent. */
export function erasureCodedOf(all: readonly Shards[]): Volume[] {
  const volumes = new Map<number, Volume>();
  for (const { id, collection, sizes, fileCount, deleteCount } of all) {
    const known = volumes.get(id);
    volumes.set(id, {
      ...{ id, collection, deletedBytes: 0 },
      size: Math.max(known?.size ?? 0, ...sizes.map((size) => Number(size) * DATA_SHARDS)),
      fileCount: Math.max(known?.fileCount ?? 0, Number(fileCount)),
      deleteCount: (known?.deleteCount ?? 0) + Number(deleteCount),
    });
  }
  return [...volumes.values()];
}

/** A master that does not lead refuses this at once. The filer would wait for a leader, and hold up the pass. */
export async function listVolumes(master: Channel): Promise<Volume[]> {
  const { topology } = await master.call(VolumeList, {}, CALL_MS);
  // weed 4.18 lists the volumes of a deleted collection until their servers' next heartbeat.
  const { collections } = await master.call(CollectionList, { withWhole: true, withErasureCoded: true }, CALL_MS);
  const existing = new Set(['', ...collections.map(({ name }) => name)]);
  const disks = (topology?.dataCenters ?? [])
    .flatMap(({ racks }) => racks)
    .flatMap(({ servers }) => servers)
    .flatMap((server) => server.disks.flatMap(({ disk }) => disk ?? []));
  return [
    ...disks.flatMap(({ volumes }) => volumes.map(volumeOf)),
    ...erasureCodedOf(disks.flatMap(({ shards }) => shards)),
  ].filter(({ collection }) => existing.has(collection));
}
